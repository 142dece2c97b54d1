"""A round's training: one job, launched by the driver and committed by its checkpoint."""

from worldloom.core.errors import WorldloomError
from worldloom.core.seeds import derive_seed
from worldloom.pipeline.cluster.launchers import launch
from worldloom.pipeline.exports.formats import export
from worldloom.pipeline.planning.plan import Plan
from worldloom.pipeline.planning.schedule import StageRun
from worldloom.pipeline.recipe.stages import TRAIN
from worldloom.pipeline.stages.context import StageContext
from worldloom.storage.checkpoints import discard_checkpoint
from worldloom.storage.records import Manifest
from worldloom.training import Job
from worldloom.training.running import result_of


def train(context: StageContext) -> Manifest:
    trainer, job = context.recipe.train, job_of(context.plan, context.round)
    assert trainer is not None
    if result_of(job) is None:
        launch(context.plan, trainer, job)
    if (record := result_of(job)) is None:
        raise WorldloomError(
            f"{context.runner.title}: the trainer ended with no result; see logs/ in the run"
        )
    if trainer.keep_checkpoints and record.checkpoint:
        earlier = [manifest.checkpoint for manifest in context.log.manifests if manifest.checkpoint]
        for checkpoint in earlier[: 1 - trainer.keep_checkpoints]:
            discard_checkpoint(checkpoint)
    return context.manifest(**dict(record))


def job_of(plan: Plan, round: int) -> Job:
    log, active = plan.log, [name for name in plan.explored if plan.schedule.weights(round)[name]]
    environment = next(iter(active or plan.environments))
    return Job(
        run=log.url,
        snapshot=len(log.manifests),
        round=round,
        seed=derive_seed(plan.recipe.seed, "train", round),
        environments=plan.environments,
        agent=plan.agents.untrained(plan.schedule.curriculum_stage(round), environment),
        datasets=plan.recipe.all_datasets,
        previous=log.checkpoint(),
        folder=plan.schedule.work_folder(StageRun(TRAIN.name, round)),
        home=plan.loaded.folder,
        secrets=plan.loaded.secrets,
        exporter=export,
    )
