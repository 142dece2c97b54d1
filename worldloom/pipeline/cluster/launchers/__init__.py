"""Launchers, which decide where a trainer's ranks run, and for how long."""

import time
from contextlib import ExitStack
from functools import partial

from worldloom.core.errors import InputError
from worldloom.core.util.machine import visible_gpus
from worldloom.engines.ray import Ray
from worldloom.pipeline.cluster.gpus import has_own_gpus, is_resident, server_gpus, spare_gpus
from worldloom.pipeline.cluster.kubernetes.launching import AuxiliaryJobs, is_submitted
from worldloom.pipeline.cluster.kubernetes.training import ResidentJob, train_on_kubernetes
from worldloom.pipeline.cluster.launchers.local import (
    Processes,
    log_prefix,
    start_ranks,
    train_locally,
)
from worldloom.pipeline.planning.plan import Plan
from worldloom.pipeline.planning.training import FollowedJobs
from worldloom.pipeline.recipe.cluster import trains_in_own_job
from worldloom.pipeline.recipe.stages import TRAIN
from worldloom.pipeline.stored.console_log import Transcript
from worldloom.training import Job, Trainer
from worldloom.training.running import result_of

_POLL_SECONDS = 0.1


class Launcher(ExitStack):
    """Runs a plan's trainer for as long as this is entered: round by round, or resident."""

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self._plan = plan
        self._resident: Processes | ResidentJob | None = None

    def prepare(self) -> None:
        """Start a resident trainer, once there is data for it. It then follows the run's log."""
        plan, trainer = self._plan, self._plan.recipe.train
        if self._resident or not (trainer and is_resident(plan.recipe)):
            return
        if any(map(plan.schedule.has_data, plan.schedule.untrained_rounds()[:1])):
            self._resident = self._start_resident(trainer)
            self.enter_context(self._resident)

    def finish(self, job: Job) -> None:
        """Return once a job has committed, or the trainer has ended."""
        if self._resident is None:
            return self._run_once(job)
        if isinstance(self._resident, ResidentJob):
            self._resident.allow_retries()
        while result_of(job) is None and self._resident.is_running():
            time.sleep(_POLL_SECONDS * (10 if "://" in job.run else 1))
        return None

    def _run_once(self, job: Job) -> None:
        plan, trainer = self._plan, self._plan.recipe.train
        assert trainer is not None
        if (launcher := _launcher(trainer)) == "kubernetes":
            train_on_kubernetes(AuxiliaryJobs(), job, trainer.retries)
        elif launcher == "ray":
            from worldloom.pipeline.cluster.launchers.ray import train_on_ray

            train_on_ray(trainer, [job], plan.recipe.engine, plan.workload)
        else:
            train_locally(trainer, job, variables=self._variables())

    def _start_resident(self, trainer: Trainer) -> Processes | ResidentJob:
        plan, jobs = self._plan, FollowedJobs(self._plan.loaded.portable())
        if (launcher := _launcher(trainer)) == "kubernetes":
            return ResidentJob(AuxiliaryJobs(), trainer.retries)
        prefix = log_prefix(plan.schedule.untrained_rounds()[0])
        transcript = self.enter_context(Transcript(plan.log.url, prefix, plan.loaded.secrets))

        def relay(line: str) -> None:
            print(line, end="")
            transcript.add(line)

        if launcher == "ray":
            from worldloom.pipeline.cluster.launchers.ray import train_on_ray

            # Ray Train blocks its caller, and cannot be stopped from another thread.
            call = partial(train_on_ray, trainer, jobs, plan.recipe.engine, plan.workload)
            processes = Processes(relay)
            processes.start(0, call, self._variables())
            return processes
        return start_ranks(trainer, jobs, 0, self._variables(), relay)

    def _variables(self) -> dict[str, str]:
        """Keeps the trainer off the GPUs of servers that stay up."""
        recipe = self._plan.recipe
        if is_submitted() or not (server_gpus(recipe) and has_own_gpus(recipe)):
            return {}
        return {"CUDA_VISIBLE_DEVICES": ",".join(spare_gpus(recipe))}


def check_launchable(plan: Plan) -> None:
    """Check that training can start here. Not part of planning: a plan may run elsewhere."""
    trainer = plan.recipe.train
    if trainer is None or not plan.schedule.is_pending(TRAIN):
        return
    launcher, engine = _launcher(trainer), plan.recipe.engine
    if launcher == "kubernetes" and is_submitted():
        AuxiliaryJobs()  # which fails unless the driver has its role
        return
    if launcher == "kubernetes" or trainer.nodes > 1:
        key = "launcher" if trainer.launcher else "nodes"
        raise plan.error(
            ("train", key), "works only with `worldloom submit`; remove it to train here"
        )
    try:
        trainer.check_installed()
    except InputError as error:
        raise plan.error(("train", "kind"), str(error)) from error
    if launcher == "ray" and (engine if isinstance(engine, Ray) else Ray()).cluster_address:
        return
    if trainer.gpus and trainer.gpus > (present := len(visible_gpus())):
        problem = f"this machine has {present} GPUs; lower it, or use `worldloom submit`"
        raise plan.error(("train", "gpus"), problem)
    taken, wanted = server_gpus(plan.recipe), 1 if trainer.gpus is None else trainer.gpus
    stay_up = taken and has_own_gpus(plan.recipe) and not is_submitted()
    if stay_up and wanted > len(spare_gpus(plan.recipe)):
        raise plan.error(
            ("train", "lag" if trainer.lag else "resident"),
            f"the servers ({taken} GPUs) and the trainer ({wanted}) would run at once, and this "
            f"machine has {len(visible_gpus())}; give them fewer, or remove this key",
        )


def _launcher(trainer: Trainer) -> str:
    if is_submitted() and trains_in_own_job(trainer):
        return "kubernetes"
    return trainer.launcher or "local"
