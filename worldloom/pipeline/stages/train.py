"""A round's training: one job, launched by the driver and committed by its checkpoint."""

from worldloom.core.seeds import derive_seed
from worldloom.pipeline.stages.context import Context
from worldloom.storage.records import Manifest
from worldloom.training import Job
from worldloom.training.running import result_of, run_job


def train(context: Context) -> Manifest:
    trainer, job = context.recipe.train, _job(context)
    assert trainer is not None
    if result_of(job) is None:
        run_job(trainer, job)
    record = result_of(job)
    assert record is not None
    return Manifest(stage="train", round=context.round, **dict(record))


def _job(context: Context) -> Job:
    plan, log = context.plan, context.log
    return Job(
        run=log.url,
        snapshot=len(log.manifests),
        round=context.round,
        seed=derive_seed(plan.recipe.seed, "train", context.round),
        environments=plan.environments,
        agent=plan.agent(next(iter(plan.explored or plan.environments)), "train"),
        datasets=plan.recipe.datasets,
        previous=log.checkpoint(),
        folder=plan.task_folder(context.step),
    )
