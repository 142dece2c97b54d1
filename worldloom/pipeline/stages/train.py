"""A round's training: one job, launched by the driver and committed by its checkpoint."""

from worldloom.core.errors import WorldloomError
from worldloom.core.seeds import derive_seed
from worldloom.pipeline.cluster.launchers import launch
from worldloom.pipeline.exports.formats import export
from worldloom.pipeline.planning.plan import Plan, StageRun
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
            f"{context.step}: the trainer ended with no result; see logs/ in the run"
        )
    if trainer.keep_checkpoints and record.checkpoint:
        earlier = [manifest.checkpoint for manifest in context.log.manifests if manifest.checkpoint]
        for checkpoint in earlier[: 1 - trainer.keep_checkpoints]:
            discard_checkpoint(checkpoint)
    return Manifest(stage="train", round=context.round, **dict(record))


def job_of(plan: Plan, round: int) -> Job:
    log, played = plan.log, [name for name in plan.explored if plan.weights(round)[name]]
    return Job(
        run=log.url,
        snapshot=len(log.manifests),
        round=round,
        seed=derive_seed(plan.recipe.seed, "train", round),
        environments=plan.environments,
        agent=plan.agent_in(plan.curriculum_stage(round), next(iter(played or plan.environments))),
        datasets=plan.recipe.all_datasets,
        previous=log.checkpoint(),
        folder=plan.work_folder(StageRun("train", round)),
        home=plan.loaded.folder,
        secrets=plan.loaded.secrets,
        exporter=export,
    )
