"""What a stage is given: the plan, its round, and a runner for its work items."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from worldloom.curricula.decisions import Decision
from worldloom.engines.engine import Workers
from worldloom.pipeline.planning.plan import Plan
from worldloom.pipeline.planning.schedule import StageRun
from worldloom.pipeline.stored.scenes import BlockScenes
from worldloom.pipeline.work.runner import Progress, WorkRunner
from worldloom.storage.records import Block, Manifest
from worldloom.storage.shards import ShardWriter


class StageContext:
    def __init__(
        self, plan: Plan, run: StageRun, workers: Workers, progress: Progress, folder: str = ""
    ) -> None:
        """`folder` holds the work records of a stage that runs outside the schedule."""
        self.plan, self.recipe, self.log = plan, plan.recipe, plan.log
        self.stage, self.round = run
        self.runner = WorkRunner(
            workers=workers,
            worker_count=plan.recipe.engine.size,
            progress=progress,
            root=plan.log.url,
            stage=run.stage,
            title=str(run),
            folder=folder or plan.schedule.work_folder(run),
            deadline=plan.recipe.deadlines.task,
            rendering=plan.recipe.render,
        )

    def scenes(self, block: Block) -> BlockScenes:
        scenes = BlockScenes.of(self.log, block, self.plan.environments[block.environment])
        # A file that moved in mid-round is recorded at its new place only after that round.
        return replace(scenes, input=scenes.input and self.plan.inputs.located(scenes.input))

    def manifest(self, **fields: Any) -> Manifest:
        """The manifest that commits this stage."""
        return Manifest(stage=self.stage, round=self.round, **fields)


def stop(context: StageContext) -> Manifest:
    """The stage that ends a curriculum before its last round."""
    decision = context.plan.schedule.rounds.stop
    assert decision is not None
    return with_decisions(context.manifest(), context.log.url, [decision])


def with_decisions(manifest: Manifest, root: str, decisions: Sequence[Decision]) -> Manifest:
    """They go in the table, for readers, and in the manifest, so that `status` needs no shard."""
    if not decisions:
        return manifest
    rows = [decision._asdict() for decision in decisions]
    writer = ShardWriter(root, None, manifest.round)
    writer.extend("decisions", rows)
    shards = manifest.shards + writer.close()
    return manifest.model_copy(update={"shards": shards, "decisions": manifest.decisions + rows})
