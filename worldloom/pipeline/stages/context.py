"""What a stage is given: the plan, its round, and a runner for its work items."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from worldloom.core.errors import WorldloomError
from worldloom.curricula.decisions import Decision
from worldloom.engines.engine import Workers
from worldloom.pipeline.planning.plan import Plan
from worldloom.pipeline.planning.schedule import StageRun
from worldloom.pipeline.stored.scenes import BlockScenes
from worldloom.pipeline.work.runner import Progress, WorkRunner
from worldloom.storage.records import Block, Manifest, WorkRecord
from worldloom.storage.shards import ShardWriter, read_table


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

    def manifest(self, decisions: Sequence[Decision] = (), **fields: Any) -> Manifest:
        """The manifest that commits this stage.

        The curriculum's decisions go in their table, for readers, and in the manifest, so that
        `status` needs no shard.
        """
        if rows := [decision._asdict() for decision in decisions]:
            writer = ShardWriter(self.log.url, None, self.round)
            writer.extend("decisions", rows)
            fields |= {"shards": fields.get("shards", []) + writer.close(), "decisions": rows}
        return Manifest(stage=self.stage, round=self.round, **fields)

    def failure_budget_error(
        self, faults: float, records: Iterable[WorkRecord], unit: str = "episodes"
    ) -> WorldloomError:
        """The error for too many faults, with the first fault in `records` as an example."""
        shards = [shard for record in records for shard in record.shards if shard.table == "faults"]
        example = read_table("faults", shards[:1]).to_pylist()[0]
        return WorldloomError(
            f"{self.runner.title}: {faults:,.0f} {unit} ended in a fault, more than the "
            f"failure_budget of {self.recipe.failure_budget:.0%} allows. Fix the cause or raise "
            "the budget, then run the same command again. One fault, in "
            f"'{example['environment']}':\n{example['traceback'].strip() or example['error']}"
        )
