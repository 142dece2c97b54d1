"""A real Kubernetes control plane on loopback. It has no nodes, so tests play the kubelet."""

import json
import os
import subprocess
import time
from contextlib import ExitStack

from tests.needs import program, shared
from tests.servers import free_port

NAMESPACE = "worldloom"
USERS = {"admin": "system:masters", "member": "worldloom-users", "stranger": "others"}
_KUEUE_KINDS = {"ResourceFlavor": "Cluster", "ClusterQueue": "Cluster", "LocalQueue": "Namespaced"}


def eventually(probe):
    """The first true value that `probe` gives. Asking slows down, to leave the servers the CPU."""
    deadline, pause = time.monotonic() + 300, 0.1
    while not (result := probe()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(pause := min(2 * pause, 2))
    return result


class ControlPlane(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.port = folder, free_port()

    def start(self):
        crds = sorted(shared("crds").glob("*.yaml"))
        self._start_api_server()
        for crd in crds:
            self.kubectl("create", "-f", crd)
        self.apply(*(_schemaless_kueue_kind(*kind) for kind in _KUEUE_KINDS.items()))
        eventually(lambda: self.allows("get", "rayjobs,rayclusters,localqueues,clusterqueues"))
        self._serve(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig('admin')}",
            "--secure-port=0",
            "--leader-elect=false",
            "--controllers=job,serviceaccount,garbagecollector,ttl-after-finished",
        )

    def kubeconfig(self, user, token=None):
        path = self.folder / f"{user}.kubeconfig"
        cluster = {
            "server": f"https://127.0.0.1:{self.port}",
            "certificate-authority": str(self.folder / "certs/apiserver.crt"),
        }
        context = {"cluster": "test", "user": user, "namespace": NAMESPACE}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": token or f"{user}-token"}}],
            "contexts": [{"name": "test", "context": context}],
            "current-context": "test",
        }
        if token or not path.exists():
            path.write_text(json.dumps(config))
        return str(path)

    def attempt(self, *arguments, text=None):
        own = [f"--kubeconfig={self.kubeconfig('admin')}", f"--cache-dir={self.folder / 'cache'}"]
        command = [program("kubectl"), *own, *map(str, arguments)]
        return subprocess.run(command, input=text, capture_output=True, text=True)

    def allows(self, *arguments):
        return self.attempt(*arguments).returncode == 0

    def kubectl(self, *arguments, text=None):
        done = self.attempt(*arguments, text=text)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def get(self, *arguments):
        """An object or a list of them, or None."""
        result = self.kubectl("get", *arguments, "--ignore-not-found", "--output=json")
        return json.loads(result) if result else None

    def apply(self, *manifests, options=()):
        """Unknown fields and Pod Security's warnings are errors."""
        text = json.dumps({"apiVersion": "v1", "kind": "List", "items": manifests})
        strict = ["--server-side", "--validate=strict", "--warnings-as-errors"]
        self.kubectl("apply", *strict, *options, "-f", "-", text=text)

    def create(self, manifest):
        return self.kubectl("create", "-f", "-", text=json.dumps(manifest))

    def put_secret(self, name, values):
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}}
        self.apply(secret | {"stringData": values})

    def set_status(self, kind, name, **status):
        patch = json.dumps({"status": status})
        self.kubectl("patch", kind, name, "--subresource=status", "--type=merge", "-p", patch)

    def _start_api_server(self):
        clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        tokens = [f"{user}-token,{user},{user},{group}" for user, group in USERS.items()]
        (self.folder / "tokens.csv").write_text("\n".join(tokens))
        key = self.folder / "accounts.key"
        subprocess.run([program("openssl"), "genrsa", "-out", key], check=True, capture_output=True)
        self._serve(
            "etcd",
            "--data-dir=etcd",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
        )
        server = self._serve(
            "kube-apiserver",
            f"--etcd-servers={clients}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={self.port}",
            "--cert-dir=certs",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            f"--service-account-issuer=https://127.0.0.1:{self.port}",
            "--service-cluster-ip-range=10.0.0.0/24",
        )

        def ready():
            assert server.poll() is None, (self.folder / "kube-apiserver.log").read_text()[-2000:]
            return self.allows("get", "--raw=/readyz")

        eventually(ready)

    def _serve(self, name, *arguments):
        with (self.folder / f"{name}.log").open("w") as log:
            process = subprocess.Popen(
                [program(name), *arguments],
                cwd=self.folder,
                env={"PATH": os.environ["PATH"], "HOME": str(self.folder)},
                stdout=log,
                stderr=log,
            )
        self.callback(process.wait)
        self.callback(process.kill)
        return process


def _schemaless_kueue_kind(kind, scope):
    """Stands in for Kueue's own definition: the server checks an object's name and scope only."""
    plural = f"{kind.lower()}s"
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1beta2", "served": True, "storage": True}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.kueue.x-k8s.io"},
        "spec": {
            "group": "kueue.x-k8s.io",
            "names": {"kind": kind, "plural": plural},
            "scope": scope,
            "versions": [version | {"schema": {"openAPIV3Schema": anything}}],
        },
    }
