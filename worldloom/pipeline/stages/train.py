"""A round's training: one job, which a launcher carries out, and which commits by its record."""

from worldloom.core.errors import WorldloomError
from worldloom.pipeline.cluster.launchers import Launcher
from worldloom.pipeline.planning.training import job_of
from worldloom.pipeline.stages.context import StageContext
from worldloom.storage.checkpoints import discard_checkpoint
from worldloom.storage.records import Checkpoint, Manifest
from worldloom.training.running import result_of


def train(context: StageContext, launcher: Launcher) -> Manifest:
    trainer, job = context.recipe.train, job_of(context.plan, context.round)
    assert trainer is not None
    if result_of(job) is None:
        launcher.finish(job)
    if (record := result_of(job)) is None:
        raise WorldloomError(
            f"{context.runner.title}: the trainer ended with no result; see logs/ in the run"
        )
    if trainer.keep_checkpoints and record.checkpoint:
        earlier = [manifest.checkpoint for manifest in context.log.manifests if manifest.checkpoint]
        _discard(earlier, kept=max(trainer.keep_checkpoints - 1, trainer.lag))
    return context.manifest(**dict(record))


def _discard(earlier: list[Checkpoint], kept: int) -> None:
    """The newest with an optimiser's state stays too, since a restarted trainer begins there."""
    with_state = [checkpoint for checkpoint in earlier if not checkpoint.lacks_state]
    for checkpoint in earlier[:-kept]:
        if checkpoint not in with_state[-1:]:
            discard_checkpoint(checkpoint)
