"""Submits, lists, follows and cancels jobs."""

import time
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from worldloom.core.errors import InputError, WorldloomError, suggest
from worldloom.core.settings import Json
from worldloom.pipeline.cluster.kubernetes.api import (
    AbsentError,
    ForbiddenError,
    InterruptedRequestError,
    Namespace,
)
from worldloom.pipeline.cluster.kubernetes.auxiliary_jobs import auxiliary_manifests
from worldloom.pipeline.cluster.kubernetes.manifests import (
    KEEP_SECONDS,
    OUTPUT,
    dependents,
    job_manifest,
)
from worldloom.pipeline.cluster.kubernetes.pods import JOB_LABEL, MANAGED_BY
from worldloom.pipeline.cluster.kubernetes.submission import Submission

_WORLDLOOM_SELECTOR = f"{MANAGED_BY}=worldloom"
_DELETION_SECONDS = 120
_RAY_STATES = {
    "Running": "running",
    "Retrying": "retrying",
    "Suspending": "queued",
    "Suspended": "queued",
    "Complete": "succeeded",
    "Failed": "failed",
    "ValidationFailed": "failed",
}
_POLL_SECONDS = 2.0
_MAX_FAILED_POLLS = 30
_REMEDIES = {
    "DeadlineExceeded": "; to allow more time, raise cluster.deadline_hours",
    "JobStatusCheckTimeoutExceeded": "; Ray's head was lost for longer than the operator's "
    "RAYJOB_STATUS_CHECK_TIMEOUT_SECONDS, so submit the job again to resume",
}
_ROUTINE_WAITS = ("ContainerCreating", "PodInitializing")


@dataclass(frozen=True)
class SubmittedJob:
    name: str
    kind: str
    state: str
    """queued, starting, running, retrying, succeeded, failed or stopping."""
    reason: str
    failures: int
    output: str
    created: datetime
    manifest: Json

    @property
    def finished(self) -> bool:
        return self.state in ("succeeded", "failed")

    def describe(self) -> Json:
        shown = ("name", "kind", "state", "reason", "failures", "output")
        return {key: getattr(self, key) for key in shown} | {"created": self.created.isoformat()}

    @classmethod
    def of(cls, manifest: Json) -> "SubmittedJob":
        metadata, status = manifest["metadata"], manifest.get("status", {})
        state, reason = (_ray_state if manifest["kind"] == "RayJob" else _plain_state)(status)
        if "deletionTimestamp" in metadata:
            state = "stopping"
        elif manifest["spec"].get("suspend") and state not in ("succeeded", "failed"):
            state = "queued"
        return cls(
            name=metadata["name"],
            kind=manifest["kind"],
            state=state,
            reason=reason,
            failures=status.get("failed", 0),
            output=metadata.get("annotations", {}).get(OUTPUT, ""),
            created=datetime.fromisoformat(metadata["creationTimestamp"]),
            manifest=manifest,
        )


def list_jobs(namespace: Namespace) -> list[SubmittedJob]:
    """Oldest first. The Job that KubeRay makes for a RayJob is not listed separately."""
    manifests = [
        *namespace.select("RayJob", _WORLDLOOM_SELECTOR),
        *namespace.select("Job", _WORLDLOOM_SELECTOR),
    ]
    jobs = [
        SubmittedJob.of(item) for item in manifests if not item["metadata"].get("ownerReferences")
    ]
    return sorted(jobs, key=lambda job: (job.created, job.name))


def find_job(namespace: Namespace, name: str) -> SubmittedJob:
    jobs = {job.name: job for job in list_jobs(namespace)}
    if name not in jobs:
        raise AbsentError(f"namespace {namespace.name} has no job '{name}'; {suggest(name, jobs)}")
    return jobs[name]


def submit(namespace: Namespace, job: Submission) -> SubmittedJob:
    """Create a job. A finished job of the same run is replaced."""
    _check_prerequisites(namespace, job)
    for manifest in auxiliary_manifests(job):  # or an error would surface hours later
        if manifest["kind"] == "Job":
            manifest["metadata"]["name"] += "-x"  # an earlier submission's Job may still exist
            namespace.create(manifest, dry_run=True)
    _remove_previous(namespace, job)
    try:
        created = namespace.create(job_manifest(job))
    except AbsentError as error:
        remedy = "install the KubeRay operator, or use --engine local"
        raise InputError(f"{error}; {remedy}" if job.on_ray else str(error)) from error
    try:
        # Second, so that they are never without an owner. A pod waits for its volumes.
        for manifest in dependents(job, owner=created):
            namespace.create(manifest)
    except BaseException:
        with suppress(WorldloomError):
            namespace.delete(created["kind"], created)
        raise
    return SubmittedJob.of(created)


def cancel(namespace: Namespace, name: str) -> None:
    job = find_job(namespace, name)
    namespace.delete(job.kind, job.manifest)


def prune(namespace: Namespace) -> list[str]:
    """Delete the RayJobs that were kept long enough. Unlike Jobs, they never delete themselves."""
    jobs = map(SubmittedJob.of, namespace.select("RayJob", _WORLDLOOM_SELECTOR))
    expired = list(filter(_has_expired, jobs))
    for job in expired:
        namespace.delete(job.kind, job.manifest)
    return [job.name for job in expired]


def _has_expired(job: SubmittedJob) -> bool:
    keep = job.manifest["metadata"].get("annotations", {}).get(KEEP_SECONDS)
    if not job.finished or keep is None:
        return False
    end = job.manifest["status"].get("endTime")
    ended = datetime.fromisoformat(end) if end else job.created
    return datetime.now(UTC) >= ended + timedelta(seconds=int(keep))


def _check_prerequisites(namespace: Namespace, job: Submission) -> None:
    """A cluster accepts a job without its account or volumes, and then never starts it."""
    cluster = job.cluster
    set_up = "apply k8s/base, or set cluster.namespace and cluster.service_account"
    needs = [("ServiceAccount", cluster.service_account, set_up)]
    for volume in cluster.volumes.values():
        needs.append(("PersistentVolumeClaim", volume.claim, "create it, or name another"))
    for kind, name, remedy in needs:
        with suppress(ForbiddenError):
            if namespace.find(kind, name) is None:
                raise InputError(f"namespace {namespace.name} has no {kind} '{name}'; {remedy}")


def _remove_previous(namespace: Namespace, job: Submission) -> None:
    name, deadline = job.name, time.monotonic() + _DELETION_SECONDS
    while earlier := next((other for other in list_jobs(namespace) if other.name == name), None):
        if earlier.finished:
            namespace.delete(earlier.kind, earlier.manifest)
        elif earlier.state != "stopping":
            raise InputError(
                f"job {name} already writes this run, and is {earlier.state}; to replace it, "
                f"first run: worldloom jobs cancel {name} --namespace {namespace.name}"
            )
        if time.monotonic() > deadline:
            raise WorldloomError(f"the earlier job {name} is still stopping; try again later")
        time.sleep(0.5)
    for kind in (manifest["kind"] for manifest in dependents(job)):
        left = namespace.find(kind, name)
        if left and left["metadata"].get("labels", {}).get(MANAGED_BY) == "worldloom":
            namespace.delete(kind, left)


def _ray_state(status: Json) -> tuple[str, str]:
    state = _RAY_STATES.get(status.get("jobDeploymentStatus", ""), "starting")
    if state == "succeeded" and status.get("jobStatus") != "SUCCEEDED":
        state = "failed"  # a job that was stopped through Ray is complete too
    reason = status.get("message") or status.get("reason") or status.get("jobStatus", "")
    return state, reason + _remedy(status) if state == "failed" else ""


def _remedy(failure: Json) -> str:
    return _REMEDIES.get(failure.get("reason", ""), "")


def _plain_state(status: Json) -> tuple[str, str]:
    conditions = {c["type"]: c for c in status.get("conditions", []) if c["status"] == "True"}
    if "Complete" in conditions:
        return "succeeded", ""
    if "Failed" in conditions:
        return "failed", conditions["Failed"].get("message", "") + _remedy(conditions["Failed"])
    if status.get("ready"):
        return "running", ""
    return "retrying" if status.get("failed") else "starting", ""


def follow(namespace: Namespace, name: str) -> Iterator[str]:
    """Lines to show. Raises WorldloomError if the job fails or is cancelled."""
    find_job(namespace, name)
    try:
        job = yield from until_finished(namespace, lambda: find_job(namespace, name))
    except AbsentError:
        raise WorldloomError(f"job {name} was cancelled; submit it again to resume") from None
    if job.state == "failed":
        raise WorldloomError(f"job {name} failed: {why_failed(namespace, job)}")


def why_failed(namespace: Namespace, job: SubmittedJob) -> str:
    """A Job names only the limit that it reached. Its pods know the cause."""
    causes: list[str] = []
    with suppress(WorldloomError):
        for pod in namespace.select("Pod", f"{JOB_LABEL}={job.name}"):
            causes += _causes(pod["status"])
    return "; ".join([job.reason, *dict.fromkeys(causes)])


def _causes(status: Json) -> Iterator[str]:
    if status.get("reason"):
        yield f"{status['reason']}: {status.get('message', '').strip()}"
    for container in status.get("initContainerStatuses", []) + status.get("containerStatuses", []):
        for state in container.get("state", {}), container.get("lastState", {}):
            if (end := state.get("terminated", {})).get("reason") == "OOMKilled":
                yield f"{container['name']} was OOMKilled, so raise its pod's `memory`"
            elif end.get("exitCode") and not status.get("reason"):
                yield f"{container['name']} ended with status {end['exitCode']}"


def until_finished(
    namespace: Namespace, find: Callable[[], SubmittedJob]
) -> Generator[str, None, SubmittedJob]:
    reporter, failed_polls = Reporter(namespace), 0
    while True:
        try:
            yield from reporter.updates(job := find())
            if job.finished:
                return job
            failed_polls = 0
        except InterruptedRequestError:
            failed_polls += 1
            if failed_polls > _MAX_FAILED_POLLS:
                raise
        time.sleep(_POLL_SECONDS)


class Reporter:
    """Yields a job's new log lines, state changes and scheduling problems, each only once."""

    def __init__(self, namespace: Namespace, *, logs: bool = True) -> None:
        self._namespace, self._logs = namespace, logs
        self._state = ""
        self._obstacles: set[str] = set()
        self._read_until: dict[str, str] = {}

    def updates(self, job: SubmittedJob) -> Iterator[str]:
        if not job.finished:
            yield from self._change_of_state(job)
        pods = self._namespace.select("Pod", f"{JOB_LABEL}={job.name}")
        for pod in sorted(pods, key=lambda pod: pod["metadata"]["creationTimestamp"]):
            for obstacle in set(_obstacles(pod)) - self._obstacles:
                self._obstacles.add(obstacle)
                yield f"Pod {pod['metadata']['name']} is waiting: {obstacle}"
            if self._logs and _has_the_log(pod):
                # A quiet log times out, and an evicted pod's is refused. Neither ends anything.
                with suppress(WorldloomError):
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
    """Whether this is a started pod of a Job, or the submitter pod that relays a RayJob's log."""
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
