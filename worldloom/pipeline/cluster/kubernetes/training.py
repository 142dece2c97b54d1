"""A round's training as a Job that the driver launches and follows."""

from worldloom.core.errors import InputError, WorldloomError
from worldloom.pipeline.cluster.kubernetes.api import AbsentError
from worldloom.pipeline.cluster.kubernetes.auxiliary_jobs import trainer_name
from worldloom.pipeline.cluster.kubernetes.following import until_finished
from worldloom.pipeline.cluster.kubernetes.launching import AuxiliaryJobs, show
from worldloom.training import Job
from worldloom.training.running import result_of

# A failed Job names the rule of its manifest that ended it.
_EVICTED, _BAD_INPUT = "rule at index 0", "rule at index 1"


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
