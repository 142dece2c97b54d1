"""What a node would do with a pod: set out its files and variables, and serve its log."""

import base64
import http.server
import os
import re
import ssl
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

from tests.isolation import QUIET
from tests.pipeline.cluster.kubernetes.control_plane import NAMESPACE, eventually


class Container:
    """By default a pod's first, from what the API server holds, with its mounts below `root`."""

    def __init__(self, cluster, pod_spec, root, spec=None):
        self._cluster, self._root = cluster, root
        self.spec = spec or pod_spec["containers"][0]
        self._index = pod_spec.get("hostname", "").rpartition("-")[2]
        volumes = {volume["name"]: volume for volume in pod_spec.get("volumes", [])}
        self._moved = []
        for mount in self.spec.get("volumeMounts", []):
            volume = volumes[mount["name"]]
            if mount["mountPath"] != "/dev/shm":
                self._moved.append(mount["mountPath"])
                if (folder := Path(f"{root}{mount['mountPath']}")).exists():
                    continue  # another container of the pod has it too
                folder.mkdir(parents=True)
                if "configMap" in volume:
                    self._write_files(volume["configMap"], folder)
        self.environment = self._environment()

    def command(self, words=None):
        def expand(word):
            return re.sub(
                r"\$\$|\$\((\w+)\)", lambda v: self.environment[v[1]] if v[1] else "$", word
            )

        return [self._located(expand(word)) for word in words or self.spec["command"]]

    def _located(self, text):
        for path in self._moved:
            text = text.replace(path, f"{self._root}{path}")
        return text

    def _write_files(self, source, folder):
        config_map = self._cluster.get("configmap", source["name"])
        contents = {key: text.encode() for key, text in config_map["data"].items()}
        contents |= {
            key: base64.b64decode(t) for key, t in config_map.get("binaryData", {}).items()
        }
        for item in source["items"]:
            (folder / item["path"]).parent.mkdir(parents=True, exist_ok=True)
            (folder / item["path"]).write_bytes(contents[item["key"]])

    def _environment(self):
        """Nothing of the test's own, but for what an image has and what keeps Ray off networks."""
        self._root.mkdir(exist_ok=True)
        (self._root / "ray_bootstrap_config.yaml").write_text("{}")
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        variables = QUIET | {"PATH": path, "HOME": str(self._root)}
        for source in self.spec.get("envFrom", []):
            variables |= self._secret(source["secretRef"]["name"])
        for variable in self.spec.get("env", []):
            source = variable.get("valueFrom", {})
            if reference := source.get("secretKeyRef"):
                value = self._secret(reference["name"])[reference["key"]]
            elif reference := source.get("fieldRef"):
                index = "metadata.labels['batch.kubernetes.io/job-completion-index']"
                value = {"metadata.namespace": NAMESPACE, index: self._index}[
                    reference["fieldPath"]
                ]
            else:
                value = self._located(variable["value"].replace("$$", "$"))
            variables[variable["name"]] = value
        return variables

    def _secret(self, name):
        data = self._cluster.get("secret", name)["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}


def next_pod(cluster, job, known=()):
    """The pod that the Job controller makes next."""

    def new():
        pods = (cluster.get("pods", f"--selector=job-name={job}") or {"items": []})["items"]
        seen = [pod["metadata"]["name"] for pod in known]
        return next((pod for pod in pods if pod["metadata"]["name"] not in seen), None)

    return eventually(new)


def report(cluster, pod, phase, state, conditions=(), **fields):
    container = pod["spec"]["containers"][0]
    status = {key: container[key] for key in ("name", "image")}
    status |= {"state": state, "ready": phase == "Running", "restartCount": 0, "imageID": ""}
    conditions = [{"type": kind, "status": "True"} for kind in conditions]
    name = pod["metadata"]["name"]
    fields |= {"phase": phase, "containerStatuses": [status], "conditions": conditions}
    cluster.set_status("pod", name, **fields)


def end(cluster, pod, status, conditions=()):
    phase = "Failed" if status else "Succeeded"
    report(cluster, pod, phase, {"terminated": {"exitCode": status}}, conditions)


@contextmanager
def node(cluster, logs):
    """A node whose kubelet answers with `logs[pod]`. Gives a function that puts a pod on it."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            try:
                lines = logs[self.path.split("/")[3]]
            except KeyError:  # as for a container that an eviction took away
                self.send_error(400, "container is terminated")
                return
            self.send_response(200)
            self.end_headers()
            for number, line in enumerate(lines):
                self.wfile.write(f"2026-01-01T00:00:00.{number:09}Z {line}\n".encode())

        def log_message(self, *arguments):
            pass

    def place(pod):
        metadata = {"name": pod["metadata"]["name"]}
        binding = {"apiVersion": "v1", "kind": "Binding", "metadata": metadata}
        cluster.create(binding | {"target": {"name": "node"}})

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*(cluster.folder / f"certs/apiserver.{end}" for end in ("crt", "key")))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        cluster.apply({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node"}})
        cluster.set_status(
            "node",
            "node",
            addresses=[{"type": "InternalIP", "address": "127.0.0.1"}],
            daemonEndpoints={"kubeletEndpoint": {"Port": server.server_port}},
        )
        try:
            yield place
        finally:
            server.shutdown()
