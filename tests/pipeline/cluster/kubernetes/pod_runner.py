"""A node that runs the containers of a job's companions, as processes of this machine."""

import socket
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.pipeline.cluster.kubernetes import kubelet
from tests.pipeline.cluster.kubernetes.control_plane import NAMESPACE
from worldloom.core.util.processes import Program
from worldloom.pipeline.cluster.kubernetes.api import Namespace


class PodRunner(ExitStack):
    """Kills a pod when its log first shows `evict_at`, as the loss of its node would."""

    def __init__(self, cluster, job, folder, evict_at=None):
        super().__init__()
        self._cluster, self._job, self._folder, self._evict_at = cluster, job, folder, evict_at
        self._namespace = Namespace(NAMESPACE)
        self._over, self._addresses = threading.Event(), {}
        self.logs = defaultdict(list)
        self.events = []  # (what, the pod's host name)

    def __enter__(self):
        self._place = self.enter_context(kubelet.node(self._cluster, self.logs))
        patch = self.enter_context(pytest.MonkeyPatch.context())
        look_up = socket.getaddrinfo
        patch.setattr(socket, "getaddrinfo", lambda h, *a, **k: look_up(self._resolve(h), *a, **k))
        self._pool = self.enter_context(ThreadPoolExecutor(16))
        self.callback(self._pool.submit(self._watch).result)
        self.callback(self._over.set)
        return self

    def _resolve(self, host):
        if host.endswith(".svc") and host not in self._addresses:
            raise socket.gaierror(host)
        return self._addresses.get(host, host)

    def _watch(self):
        tasks, self._present = {}, {}
        while not self._over.wait(0.5):
            pods = self._namespace.select("Pod", f"worldloom/beside={self._job}")
            self._present = {pod["metadata"]["name"]: pod for pod in pods}
            for name in self._present.keys() - tasks.keys():
                self._register(self._present[name])
            for name in self._present.keys() - tasks.keys():
                tasks[name] = self._pool.submit(self._run, self._present[name])
        for task in tasks.values():
            task.result()

    def _register(self, pod):
        """As the cluster's DNS would, if a headless Service selects the pod."""
        spec = pod["spec"]
        service = self._cluster.get("service", spec["subdomain"])["spec"]
        assert service["clusterIP"] == "None"
        assert service["selector"].items() <= pod["metadata"]["labels"].items()
        host = f"{spec['hostname']}.{spec['subdomain']}.{NAMESPACE}.svc"
        pod["address"] = self._addresses.setdefault(host, f"127.0.1.{len(self._addresses) + 1}")

    def _run(self, pod):
        name, spec = pod["metadata"]["name"], pod["spec"]
        self._place(pod)
        self.events.append(("start", spec["hostname"]))
        with ExitStack() as stack:
            for init in spec.get("initContainers", []):
                program = self._start(pod, init, stack)
                assert "restartPolicy" in init or program.status(wait=300) == 0, self.logs[name]
            main = self._start(pod, spec["containers"][0], stack)
            kubelet.report(self._cluster, pod, "Running", {"running": {}})
            conditions = []
            while (status := main.status(wait=0.2)) is None:
                if "deletionTimestamp" in self._present[name]["metadata"] or self._over.is_set():
                    main.close()
                elif self._evict_at and self._evict_at in "".join(self.logs[name]):
                    self._evict_at, conditions = None, ["DisruptionTarget"]
                    main._process.kill()
            if conditions:  # ahead of the ranks on other pods, which fail as soon as these end
                kubelet.end(self._cluster, pod, status, conditions)
        self.events.append(("end", spec["hostname"]))
        if not conditions:
            kubelet.end(self._cluster, pod, status)
        while name in self._present and not self._over.wait(0.2):
            if "deletionTimestamp" in self._present.get(name, pod)["metadata"]:
                self._cluster.attempt("delete", "pod", name, "--force", "--wait=false")
                break

    def _start(self, pod, spec, stack):
        name = pod["metadata"]["name"]
        container = kubelet.Container(self._cluster, pod["spec"], self._folder / name, spec)
        variables = {key: self._resolve(value) for key, value in container.environment.items()}
        variables |= {"POD_IP": pod["address"], "CUDA_VISIBLE_DEVICES": ""}
        assignments = [f"{key}={value}" for key, value in variables.items()]
        command = ["env", "-i", *assignments, *container.command()]
        program = Program(command, self.logs[name].append, variables={}, folder=self._folder)
        stack.callback(program.close)
        return program
