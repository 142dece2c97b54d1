"""The driver's side of the auxiliary Jobs: starts, follows and stops servers and the trainer."""

import copy
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from ruamel.yaml import YAML

from worldloom.core.errors import InputError, WorldloomError
from worldloom.core.settings import Json
from worldloom.pipeline.cluster.kubernetes.api import (
    AbsentError,
    InterruptedRequestError,
    Namespace,
)
from worldloom.pipeline.cluster.kubernetes.auxiliary_jobs import (
    WEIGHTS_FOLDER,
    servers_name,
    unexpanded,
)
from worldloom.pipeline.cluster.kubernetes.jobs import (
    Reporter,
    SubmittedJob,
    why_failed,
)
from worldloom.pipeline.cluster.kubernetes.manifests import AUXILIARY_VARIABLE, owner_reference
from worldloom.pipeline.cluster.kubernetes.pods import JOB_LABEL, variables
from worldloom.pipeline.cluster.serving.adapters import RUNTIME_UPDATES, SERVER_PORT
from worldloom.pipeline.cluster.serving.fleets import Fleet, adapter_rank
from worldloom.pipeline.stored.console_log import Transcript
from worldloom.storage.log import Log
from worldloom.storage.records import Checkpoint

T = TypeVar("T")

_PURPOSE = "worldloom/purpose"
_POLL_SECONDS = 1.0
_DELETION_SECONDS = 900  # longer than a pod may take to end
_OUTAGE_SECONDS = 300
_TAIL_LINES = 1000  # of each replica's log


def is_submitted() -> bool:
    """Whether this is the driver of a submitted job that has auxiliary Jobs."""
    return AUXILIARY_VARIABLE in os.environ


class AuxiliaryJobs:
    """Starts and stops auxiliary Jobs. The job's ConfigMap owns them, so they end with the job."""

    def __init__(self) -> None:
        text = Path(os.environ[AUXILIARY_VARIABLE]).read_text()
        self._service, *jobs = YAML(typ="safe", pure=True).load_all(text)
        self._jobs = {job["metadata"]["name"]: job for job in jobs}
        self.name: str = self._service["metadata"]["name"]
        self.namespace = Namespace(self._service["metadata"]["namespace"])
        if (files := with_retries(lambda: self.namespace.find("ConfigMap", self.name))) is None:
            raise WorldloomError(f"job {self.name} has been cancelled")
        self._owner = owner_reference(files)

    def manifest(self, name: str) -> Json:
        if name not in self._jobs:
            raise InputError(f"job {self.name} was submitted with no {name}; submit it again")
        return copy.deepcopy(self._jobs[name])

    def names(self, stem: str) -> list[str]:
        """The Job of that name, or the numbered ones that stand for it."""
        return [name for name in self._jobs if name.startswith(stem)] or [stem]

    def hosts(self, name: str) -> list[str]:
        pods = range(self.manifest(name)["spec"]["completions"])
        return [f"{name}-{pod}.{self.name}.{self.namespace.name}.svc" for pod in pods]

    def find(self, name: str) -> SubmittedJob:
        if (manifest := self.namespace.find("Job", name)) is None:
            raise AbsentError(f"Job {name} has been deleted")
        return SubmittedJob.of(manifest)

    def start(self, manifest: Json, purpose: str) -> None:
        """Create a Job, or adopt one that an earlier driver started for the same purpose."""
        manifest["metadata"]["annotations"] = {_PURPOSE: purpose}
        for desired in self._service, manifest:
            desired["metadata"]["ownerReferences"] = [self._owner]
            with_retries(partial(self._ensure, desired))

    def stop(self, name: str) -> None:
        """Delete a Job, and return once its pods have gone."""
        with_retries(lambda: self._remove("Job", name))

    def _ensure(self, desired: Json) -> None:
        kind, name = desired["kind"], desired["metadata"]["name"]
        if existing := self.namespace.find(kind, name):
            is_finished = kind == "Job" and SubmittedJob.of(existing).finished
            if _identity(existing) == _identity(desired) and not is_finished:
                return
            self._remove(kind, name)
        self.namespace.create(desired)

    def _remove(self, kind: str, name: str) -> None:
        deadline = time.monotonic() + _DELETION_SECONDS
        while existing := self.namespace.find(kind, name):
            if existing["metadata"].get("ownerReferences", [{}])[0].get("name") != self.name:
                raise InputError(f"{kind} {name} exists and belongs to another job; delete it")
            if "deletionTimestamp" not in existing["metadata"]:
                self.namespace.delete(kind, existing)
            elif time.monotonic() > deadline:
                raise WorldloomError(f"the pods of {kind} {name} do not end; is their node lost?")
            time.sleep(_POLL_SECONDS)


def with_retries(request: Callable[[], T]) -> T:
    """Retry a request, since a run of days must outlast a restart of the API server."""
    deadline = time.monotonic() + _OUTAGE_SECONDS
    while True:
        try:
            return request()
        except InterruptedRequestError:
            if time.monotonic() > deadline:
                raise
            time.sleep(5 * _POLL_SECONDS)


def show(lines: Iterator[str]) -> None:
    for line in lines:
        print(line, flush=True)


def _identity(manifest: Json) -> tuple[object, ...]:
    metadata = manifest["metadata"]
    purpose = metadata.get("annotations", {}).get(_PURPOSE)
    return purpose, metadata.get("ownerReferences"), "deletionTimestamp" in metadata


class PodReplicas:
    """A model's replicas as the pods of auxiliary Jobs."""

    def __init__(self, fleet: Fleet, jobs: AuxiliaryJobs, log: Log) -> None:
        self._fleet, self._jobs, self._log = fleet, jobs, log
        self._names = jobs.names(servers_name(jobs.name, fleet))
        hosts = (host for name in self._names for host in jobs.hosts(name))
        self.urls = [f"http://{host}:{SERVER_PORT}/v1" for host in hosts]
        self._reporters = {name: Reporter(jobs.namespace, logs=False) for name in self._names}
        self._restarts_before: dict[str, int] = {}

    def start(self, checkpoint: Checkpoint | None) -> None:
        """Each pod gives its own server the newest adapter, so those need no restart."""
        command = self._fleet.command("0.0.0.0", SERVER_PORT, checkpoint, WEIGHTS_FOLDER)
        purpose = checkpoint.version if checkpoint else "untrained"
        is_followed = checkpoint == self._log.checkpoint() and (rank := adapter_rank(checkpoint))
        purpose = f"adapters of rank {rank}" if is_followed else purpose
        for manifest in map(self._jobs.manifest, self._names):
            pod = manifest["spec"]["template"]["spec"]
            if is_followed:
                pod["containers"][0]["command"].append("adapters")
                pod["initContainers"][1]["env"] += variables(RUNTIME_UPDATES)
            if checkpoint:
                fetching, server, *_ = pod["initContainers"]
                fetching["command"] += [checkpoint.version, WEIGHTS_FOLDER]
                server["command"] = unexpanded(command)
            self._jobs.start(manifest, purpose)
        self._restarts_before = {pod: status["restartCount"] for pod, status in self._servers()}

    def check_health(self) -> None:
        for name, reporter in self._reporters.items():
            job = with_retries(partial(self._jobs.find, name))
            with suppress(InterruptedRequestError):
                show(reporter.updates(job))
            if job.finished:
                reason = why_failed(self._jobs.namespace, job)
                raise WorldloomError(f"the servers' Job {job.name} has ended: {reason}")
        for pod, status in self._servers():
            restarts = status["restartCount"] - self._restarts_before.get(pod, 0)
            if restarts >= self._fleet.serve.restarts and not status.get("ready"):
                end = status.get("lastState", {}).get("terminated", {})
                raise WorldloomError(
                    f"vLLM in pod {pod} has failed {restarts} times, last with status "
                    f"{end.get('exitCode')} ({end.get('reason')}):\n{end.get('message', '')}"
                )

    def stop(self) -> None:
        with Transcript(self._log.url, "servers-") as transcript, suppress(WorldloomError):
            for pod in self._pods():
                name = pod["metadata"]["name"]
                for container in "weights", "vllm":
                    with suppress(WorldloomError):  # it may never have started
                        for line in self._jobs.namespace.tail(name, container, _TAIL_LINES):
                            transcript.add(f"[{name}] {line}\n")
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(self._jobs.stop, self._names))

    def _pods(self) -> list[Json]:
        select = self._jobs.namespace.select
        return with_retries(lambda: select("Pod", f"{JOB_LABEL} in ({','.join(self._names)})"))

    def _servers(self) -> Iterator[tuple[str, Json]]:
        """Each pod's name, and the status of vLLM in it."""
        for pod in self._pods():
            for status in pod["status"].get("initContainerStatuses", []):
                if status["name"] == "vllm":
                    yield pod["metadata"]["name"], status
