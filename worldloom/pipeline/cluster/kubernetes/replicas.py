"""A model's replicas as the pods of a Job beside the driver's."""

from collections.abc import Iterator
from contextlib import suppress

from worldloom.core.errors import WorldloomError
from worldloom.core.settings import Json
from worldloom.pipeline.cluster.kubernetes.api import InterruptedRequestError
from worldloom.pipeline.cluster.kubernetes.auxiliary_jobs import (
    SERVER_PORT,
    WEIGHTS_FOLDER,
    servers_name,
    unexpanded,
)
from worldloom.pipeline.cluster.kubernetes.following import Reporter
from worldloom.pipeline.cluster.kubernetes.launching import AuxiliaryJobs, patiently, show
from worldloom.pipeline.cluster.kubernetes.pods import JOB_LABEL
from worldloom.pipeline.cluster.serving.fleets import Fleet
from worldloom.pipeline.stored.console_log import Transcript
from worldloom.storage.records import Checkpoint

_KEPT_LINES = 1000  # of each replica's log


class PodReplicas:
    def __init__(self, fleet: Fleet, companions: AuxiliaryJobs, run: str) -> None:
        self._fleet, self._companions, self._run = fleet, companions, run
        self._name = servers_name(companions.name, fleet)
        hosts = (companions.host(self._name, pod) for pod in range(fleet.serve.replicas))
        self.urls = [f"http://{host}:{SERVER_PORT}/v1" for host in hosts]
        self._reporter = Reporter(companions.namespace, logs=False)
        self._restarts_before: dict[str, int] = {}

    def start(self, checkpoint: Checkpoint | None) -> None:
        manifest = self._companions.manifest(self._name)
        if checkpoint:
            fetching, server = manifest["spec"]["template"]["spec"]["initContainers"]
            fetching["command"] += [checkpoint.version, WEIGHTS_FOLDER]
            command = self._fleet.command("0.0.0.0", SERVER_PORT, checkpoint, WEIGHTS_FOLDER)
            server["command"] = unexpanded(command)
        self._companions.start(manifest, checkpoint.version if checkpoint else "untrained")
        self._restarts_before = {pod: found["restartCount"] for pod, found in self._servers()}

    def tend(self) -> None:
        job = patiently(lambda: self._companions.find(self._name))
        with suppress(InterruptedRequestError):
            show(self._reporter.news(job))
        if job.finished:
            raise WorldloomError(f"the servers' Job {job.name} has ended: {job.reason}")
        for pod, found in self._servers():
            restarts = found["restartCount"] - self._restarts_before.get(pod, 0)
            if restarts >= self._fleet.serve.restarts and not found.get("ready"):
                end = found.get("lastState", {}).get("terminated", {})
                raise WorldloomError(
                    f"vLLM in pod {pod} has failed {restarts} times, last with status "
                    f"{end.get('exitCode')} ({end.get('reason')}):\n{end.get('message', '')}"
                )

    def stop(self) -> None:
        with Transcript(self._run, "servers-") as transcript, suppress(WorldloomError):
            for pod in self._pods():
                name = pod["metadata"]["name"]
                for container in "weights", "vllm":
                    with suppress(WorldloomError):  # it may never have started
                        for line in self._companions.namespace.tail(name, container, _KEPT_LINES):
                            transcript.add(f"[{name}] {line}\n")
        self._companions.stop(self._name)

    def _pods(self) -> list[Json]:
        select = self._companions.namespace.select
        return patiently(lambda: select("Pod", f"{JOB_LABEL}={self._name}"))

    def _servers(self) -> Iterator[tuple[str, Json]]:
        """Each pod's name, and the status of vLLM in it."""
        for pod in self._pods():
            for found in pod["status"].get("initContainerStatuses", []):
                if found["name"] == "vllm":
                    yield pod["metadata"]["name"], found
