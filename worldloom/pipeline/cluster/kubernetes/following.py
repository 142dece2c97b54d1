"""A job's log and changes of state, through restarts, until it ends."""

import time
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress

from worldloom.core.errors import WorldloomError
from worldloom.core.settings import Json
from worldloom.pipeline.cluster.kubernetes.api import (
    AbsentError,
    InterruptedRequestError,
    Namespace,
)
from worldloom.pipeline.cluster.kubernetes.jobs import SubmittedJob, find_job
from worldloom.pipeline.cluster.kubernetes.pods import JOB_LABEL

_POLL_SECONDS = 2.0
_MOST_SILENT_POLLS = 30
_ROUTINE_WAITS = ("ContainerCreating", "PodInitializing")


def follow(namespace: Namespace, name: str) -> Iterator[str]:
    """Lines to show. Raises WorldloomError if the job fails or is cancelled."""
    find_job(namespace, name)
    try:
        job = yield from until_finished(namespace, lambda: find_job(namespace, name))
    except AbsentError:
        raise WorldloomError(f"job {name} was cancelled; submit it again to resume") from None
    if job.state == "failed":
        raise WorldloomError(f"job {name} failed: {job.reason}")


def until_finished(
    namespace: Namespace, find: Callable[[], SubmittedJob]
) -> Generator[str, None, SubmittedJob]:
    reporter, silent = Reporter(namespace), 0
    while True:
        try:
            yield from reporter.news(job := find())
            if job.finished:
                return job
            silent = 0
        except InterruptedRequestError:
            silent += 1
            if silent > _MOST_SILENT_POLLS:
                raise
        time.sleep(_POLL_SECONDS)


class Reporter:
    """Says each thing once."""

    def __init__(self, namespace: Namespace, *, logs: bool = True) -> None:
        self._namespace, self._logs = namespace, logs
        self._state = ""
        self._obstacles: set[str] = set()
        self._read_until: dict[str, str] = {}

    def news(self, job: SubmittedJob) -> Iterator[str]:
        if not job.finished:
            yield from self._change_of_state(job)
        pods = self._namespace.select("Pod", f"{JOB_LABEL}={job.name}")
        for pod in sorted(pods, key=lambda pod: pod["metadata"]["creationTimestamp"]):
            for obstacle in set(_obstacles(pod)) - self._obstacles:
                self._obstacles.add(obstacle)
                yield f"Pod {pod['metadata']['name']} is waiting: {obstacle}"
            if self._logs and _has_the_log(pod):
                # A quiet log times out and a lost node's is gone. The next poll tries again.
                with suppress(AbsentError, InterruptedRequestError):
                    yield from self._new_lines(pod["metadata"]["name"])
        yield from self._change_of_state(job)

    def _change_of_state(self, job: SubmittedJob) -> Iterator[str]:
        if job.state != self._state:
            self._state = job.state
            yield f"Job {job.name}: {job.state}"

    def _new_lines(self, pod: str) -> Iterator[str]:
        shown = self._read_until.get(pod, "")
        for written, line in self._namespace.log(pod):
            if written > shown:  # these times have a fixed width
                self._read_until[pod] = written
                yield line


def _has_the_log(pod: Json) -> bool:
    """A Job's own pod has it, or the one that relays it for a RayJob, once it has started."""
    containers = pod["status"].get("containerStatuses", [])
    started = any({"running", "terminated"} & set(c.get("state", {})) for c in containers)
    return started and "job-name" in pod["metadata"]["labels"]


def _obstacles(pod: Json) -> Iterator[str]:
    status = pod["status"]
    for condition in status.get("conditions", []):
        if condition.get("reason") == "Unschedulable":
            yield condition.get("message", "no node fits it")
    for container in status.get("initContainerStatuses", []) + status.get("containerStatuses", []):
        waiting = container.get("state", {}).get("waiting", {})
        if waiting.get("reason") not in (None, *_ROUTINE_WAITS):
            yield waiting.get("message") or waiting["reason"]
