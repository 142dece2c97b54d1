"""Launchers, which only decide where a trainer's ranks run."""

from worldloom.core.errors import InputError
from worldloom.core.util.machine import visible_gpus
from worldloom.engines.ray import Ray
from worldloom.pipeline.cluster.kubernetes.launching import (
    AuxiliaryJobs,
    is_submitted,
    train_on_kubernetes,
)
from worldloom.pipeline.cluster.launchers.local import train_locally
from worldloom.pipeline.planning.plan import Plan
from worldloom.pipeline.recipe.cluster import trains_in_own_job
from worldloom.pipeline.recipe.stages import TRAIN
from worldloom.training import Job, Trainer


def launch(plan: Plan, trainer: Trainer, job: Job) -> None:
    """Run the trainer's ranks, and return once the training job has committed."""
    launcher = _launcher(trainer)
    if launcher == "kubernetes":
        train_on_kubernetes(AuxiliaryJobs(), job, trainer.retries)
    elif launcher == "ray":
        from worldloom.pipeline.cluster.launchers.ray import train_on_ray

        train_on_ray(trainer, job, plan.recipe.engine, plan.workload)
    else:
        train_locally(trainer, job)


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
    elsewhere = launcher == "ray" and (engine if isinstance(engine, Ray) else Ray()).cluster_address
    if trainer.gpus and not elsewhere and trainer.gpus > (present := len(visible_gpus())):
        problem = f"this machine has {present} GPUs; lower it, or use `worldloom submit`"
        raise plan.error(("train", "gpus"), problem)


def _launcher(trainer: Trainer) -> str:
    if is_submitted() and trains_in_own_job(trainer):
        return "kubernetes"
    return trainer.launcher or "local"
