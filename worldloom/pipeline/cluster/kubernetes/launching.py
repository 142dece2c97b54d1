"""The driver's side of the auxiliary Jobs: starts, follows and stops servers and the trainer."""

import copy
import os
import time
from collections.abc import Callable, Iterator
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
    SERVER_PORT,
    WEIGHTS_FOLDER,
    servers_name,
    trainer_name,
    unexpanded,
)
from worldloom.pipeline.cluster.kubernetes.jobs import Reporter, SubmittedJob, until_finished
from worldloom.pipeline.cluster.kubernetes.manifests import COMPANIONS, owner_reference
from worldloom.pipeline.cluster.kubernetes.pods import JOB_LABEL
from worldloom.pipeline.cluster.serving.fleets import Fleet
from worldloom.pipeline.stored.console_log import Transcript
from worldloom.storage.records import Checkpoint
from worldloom.training import Job
from worldloom.training.running import result_of

T = TypeVar("T")

_PURPOSE = "worldloom/purpose"
_POLL_SECONDS = 1.0
_SECONDS_TO_VANISH = 900  # longer than a pod may take to end
_SECONDS_OF_SILENCE = 300
# A failed Job names the rule of its manifest that ended it.
_EVICTED, _BAD_INPUT = "rule at index 0", "rule at index 1"
_KEPT_LINES = 1000  # of each replica's log


def is_submitted() -> bool:
    """Whether this is the driver of a submitted job that has companions."""
    return COMPANIONS in os.environ


class AuxiliaryJobs:
    """The job's ConfigMap owns all that is started here, so it goes when the job does."""

    def __init__(self) -> None:
        found = YAML(typ="safe", pure=True).load_all(Path(os.environ[COMPANIONS]).read_text())
        self._service, *jobs = found
        self._jobs = {job["metadata"]["name"]: job for job in jobs}
        self.name: str = self._service["metadata"]["name"]
        self.namespace = Namespace(self._service["metadata"]["namespace"])
        if (files := patiently(lambda: self.namespace.find("ConfigMap", self.name))) is None:
            raise WorldloomError(f"job {self.name} has been cancelled")
        self._owner = owner_reference(files)

    def manifest(self, name: str) -> Json:
        if name not in self._jobs:
            raise InputError(f"job {self.name} was submitted with no {name}; submit it again")
        return copy.deepcopy(self._jobs[name])

    def host(self, name: str, pod: int) -> str:
        return f"{name}-{pod}.{self.name}.{self.namespace.name}.svc"

    def find(self, name: str) -> SubmittedJob:
        if (found := self.namespace.find("Job", name)) is None:
            raise AbsentError(f"Job {name} has been deleted")
        return SubmittedJob.of(found)

    def start(self, manifest: Json, purpose: str) -> None:
        """One that an earlier driver of this job started for the same purpose is taken over."""
        manifest["metadata"]["annotations"] = {_PURPOSE: purpose}
        for wanted in self._service, manifest:
            wanted["metadata"]["ownerReferences"] = [self._owner]
            patiently(partial(self._bring_about, wanted))

    def stop(self, name: str) -> None:
        """Return once its pods have gone."""
        patiently(lambda: self._remove("Job", name))

    def _bring_about(self, wanted: Json) -> None:
        kind, name = wanted["kind"], wanted["metadata"]["name"]
        if found := self.namespace.find(kind, name):
            if _marks(found) == _marks(wanted) and (
                kind != "Job" or not SubmittedJob.of(found).finished
            ):
                return
            self._remove(kind, name)
        self.namespace.create(wanted)

    def _remove(self, kind: str, name: str) -> None:
        give_up = time.monotonic() + _SECONDS_TO_VANISH
        while found := self.namespace.find(kind, name):
            if not found["metadata"].get("ownerReferences", [{}])[0].get("name") == self.name:
                raise InputError(f"{kind} {name} is not this job's, and is in its way; delete it")
            if "deletionTimestamp" not in found["metadata"]:
                self.namespace.delete(kind, found)
            elif time.monotonic() > give_up:
                raise WorldloomError(f"the pods of {kind} {name} do not end; is their node lost?")
            time.sleep(_POLL_SECONDS)


def patiently(request: Callable[[], T]) -> T:
    """A run of days must outlast a restart of the API server."""
    give_up = time.monotonic() + _SECONDS_OF_SILENCE
    while True:
        try:
            return request()
        except InterruptedRequestError:
            if time.monotonic() > give_up:
                raise
            time.sleep(5 * _POLL_SECONDS)


def show(lines: Iterator[str]) -> None:
    for line in lines:
        print(line, flush=True)


def _marks(manifest: Json) -> tuple[object, ...]:
    metadata = manifest["metadata"]
    purpose = metadata.get("annotations", {}).get(_PURPOSE)
    return purpose, metadata.get("ownerReferences"), "deletionTimestamp" in metadata


def train_on_kubernetes(companions: AuxiliaryJobs, job: Job, retries: int) -> None:
    """A driver that is stopped leaves the Job running, for the next to take over."""
    name = trainer_name(companions.name)
    while True:
        manifest = companions.manifest(name)
        manifest["spec"]["template"]["spec"]["containers"][0]["command"].append(job.folder)
        companions.start(manifest, job.folder)
        try:
            show(until_finished(companions.namespace, lambda: companions.find(name)))
            reason = companions.find(name).reason
        except AbsentError as error:
            raise WorldloomError(f"{error} while it trained") from None
        companions.stop(name)
        if result_of(job) is not None:
            return
        failure = f"Job {name} failed: {reason}; its output is under logs/ in the run"
        if _BAD_INPUT in reason:
            raise InputError(failure)
        retries -= _EVICTED not in reason
        if retries < 0:
            raise WorldloomError(failure)
        print(f"Job {name} is started again: {reason}", flush=True)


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
