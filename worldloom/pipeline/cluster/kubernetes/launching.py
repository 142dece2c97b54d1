"""What the driver of a submitted job does with the Jobs that were submitted along with it."""

import copy
import os
import time
from collections.abc import Callable, Iterator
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
from worldloom.pipeline.cluster.kubernetes.jobs import SubmittedJob
from worldloom.pipeline.cluster.kubernetes.manifests import COMPANIONS, owner_reference

T = TypeVar("T")

_PURPOSE = "worldloom/purpose"
_POLL_SECONDS = 1.0
_SECONDS_TO_VANISH = 900  # longer than a pod may take to end
_SECONDS_OF_SILENCE = 300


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
