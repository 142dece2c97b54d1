"""The driver's side of the trainer's Job. If the driver stops, its successor adopts the Job."""

from contextlib import suppress
from typing import Self

from worldloom.core.errors import InputError, WorldloomError
from worldloom.pipeline.cluster.kubernetes.api import AbsentError, InterruptedRequestError
from worldloom.pipeline.cluster.kubernetes.auxiliary_jobs import trainer_name
from worldloom.pipeline.cluster.kubernetes.jobs import Reporter, until_finished, why_failed
from worldloom.pipeline.cluster.kubernetes.launching import AuxiliaryJobs, show, with_retries
from worldloom.training import Job
from worldloom.training.running import result_of

RESIDENT = "resident"  # in place of a job's folder: the pods follow the run's log

# A failed Job names the rule of its manifest that ended it.
_EVICTED, _BAD_INPUT = "rule at index 0", "rule at index 1"
_FREE_EVICTIONS = 10  # in a round; a pod that fills its node's disk is evicted every time


class _TrainerJob:
    def __init__(self, jobs: AuxiliaryJobs, work: str, retries: int) -> None:
        self.name, self._jobs, self._work = trainer_name(jobs.name), jobs, work
        self._retries = retries
        self.allow_retries()

    def allow_retries(self) -> None:
        self._retries_left, self._free_evictions = self._retries, _FREE_EVICTIONS

    def start(self) -> None:
        manifest = self._jobs.manifest(self.name)
        manifest["spec"]["template"]["spec"]["containers"][0]["command"].append(self._work)
        self._jobs.start(manifest, self._work)

    def restart(self, reason: str) -> None:
        """Raises if the failure is the input's, or there have been too many."""
        failure = f"Job {self.name} failed: {reason}; its output is under logs/ in the run"
        if _BAD_INPUT in reason:
            raise InputError(failure)
        self._free_evictions -= _EVICTED in reason
        self._retries_left -= _EVICTED not in reason or self._free_evictions < 0
        if self._retries_left < 0:
            raise WorldloomError(failure)
        print(f"Job {self.name} is started again: {reason}", flush=True)
        self.start()


def train_on_kubernetes(jobs: AuxiliaryJobs, job: Job, retries: int) -> None:
    """Run one round's training as a Job."""
    trainer = _TrainerJob(jobs, job.folder, retries)
    trainer.start()
    while True:
        try:
            show(until_finished(jobs.namespace, lambda: jobs.find(trainer.name)))
            reason = why_failed(jobs.namespace, jobs.find(trainer.name))
        except AbsentError as error:
            raise WorldloomError(f"{error} while it trained") from None
        jobs.stop(trainer.name)
        if result_of(job) is not None:
            return
        trainer.restart(reason)


class ResidentJob(_TrainerJob):
    """A Job that trains round after round, for as long as this is entered."""

    def __init__(self, jobs: AuxiliaryJobs, retries: int) -> None:
        super().__init__(jobs, RESIDENT, retries)
        self._reporter = Reporter(jobs.namespace)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if kind is not KeyboardInterrupt:  # which is how an eviction of the driver arrives
            self._jobs.stop(self.name)

    def is_running(self) -> bool:
        """It is restarted if it has failed."""
        try:
            job = with_retries(lambda: self._jobs.find(self.name))
        except AbsentError as error:
            raise WorldloomError(f"{error} while it trained") from None
        with suppress(InterruptedRequestError):
            show(self._reporter.updates(job))
        if job.state == "failed":
            reason = why_failed(self._jobs.namespace, job)
            self._jobs.stop(self.name)
            self.restart(reason)
        return job.state == "failed" or not job.finished
