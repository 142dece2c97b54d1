"""The tasks that play evaluation episodes."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from worldloom.agents import Agent
from worldloom.agents.rules import Rules
from worldloom.core.seeds import derive_seed, stable_id
from worldloom.core.util.shares import apportion
from worldloom.graphs.index import BlockIndex
from worldloom.pipeline.recipe.evaluation import Evaluation, EvaluationCondition, switched
from worldloom.pipeline.recipe.stages import EVALUATE
from worldloom.pipeline.stages.context import StageContext
from worldloom.pipeline.stages.rollouts import Planned, play
from worldloom.pipeline.stored.scenes import BlockScenes
from worldloom.pipeline.work.item import WorkItem
from worldloom.storage.records import Block, Counts, Shard, WorkRecord
from worldloom.storage.shards import ShardWriter, read_table
from worldloom.storage.tables import EVALUATION_TABLES

_KEPT = EVALUATION_TABLES | {"faults": "faults"}


class _Apart(ShardWriter):
    """Writes to evaluation's own tables, and drops what would feed a graph or a trainer."""

    def extend(self, table: str, rows: Iterable[Mapping[str, Any]], image_bytes: int = 0) -> None:
        if table in _KEPT:
            super().extend(_KEPT[table], rows, image_bytes)


@dataclass(frozen=True, kw_only=True)
class Evaluate(WorkItem):
    scenes: BlockScenes
    shards: tuple[Shard, ...]  # the block's instances
    places: range  # among those, in an order that the seed fixes
    agent: Agent
    condition: EvaluationCondition
    rollouts: int
    round: int
    seed: int
    salt: str  # keeps apart the ids of evaluations of one round
    deadline: float

    def run(self, root: str) -> WorkRecord:
        writer = _Apart(root, self.scenes.block, self.round)
        counts = play(
            self.agent,
            self._planned(),
            self.scenes.load(),
            BlockIndex.read(()),  # what others found in these scenes is no help to be given
            writer,
            deadline=self.deadline,
            slots=self.slots,
            stage=EVALUATE.name,
        )
        name, split = self.scenes.block.environment, self.scenes.block.split
        kept: Counts = {"evaluation/faults": counts["faults"]}
        for what in ("turns", "malformed"):
            kept[f"evaluation/{what}/{name}"] = counts[f"{what}/{name}/{split}"]
        return WorkRecord(shards=writer.close(), counts=kept)

    def _planned(self) -> Iterator[Planned]:
        rows = read_table("instances", self.shards).to_pylist()
        rows.sort(key=lambda row: derive_seed(self.seed, row["instance"]))
        condition = self.condition.text
        for row in rows[self.places.start : self.places.stop]:
            spec, group = (
                json.loads(row.pop("spec")),
                stable_id(self.salt, row["instance"], condition),
            )
            row |= {"round": self.round, "group": group, "horizon": self.condition.horizon}
            row["condition"] = condition
            row["difficulty"] = self.scenes.environment.difficulty_of(spec) or None
            for member in range(self.rollouts):
                seed = derive_seed(self.seed, row["instance"], member)
                yield Planned(spec, row | {"episode": stable_id(group, member), "seed": seed})


def evaluation_items(
    context: StageContext, settings: Evaluation, agent: Agent, blocks: Sequence[Block], salt: str
) -> Iterator[Evaluate]:
    """For the blocks of one environment and split."""
    recipe, environment = context.recipe, context.plan.environments[blocks[0].environment]
    sizes = [block.instances for block in blocks]
    counts = apportion(min(settings.instances or sum(sizes), sum(sizes)), sizes)
    most_turns = recipe.curriculum.turns_per_task or environment.turns_per_task
    for block, count in zip(blocks, counts, strict=True):
        for number, condition in enumerate(settings.conditions(environment, agent)):
            world = switched(environment, dict(condition.switches))
            parts = min(
                count, math.ceil(count * settings.rollouts * condition.horizon / most_turns)
            )
            for part in range(parts):
                places = range(count * part // parts, count * (part + 1) // parts)
                yield Evaluate(
                    label=f"{block.id}-{number}-{places.start}-{places.stop}",
                    work=len(places) * settings.rollouts,
                    slots=agent.slots,
                    scenes=replace(context.scenes(block), environment=world),
                    shards=context.log.block_shards(block.id, "instances"),
                    places=places,
                    agent=_checking_again(agent, condition.answers),
                    condition=condition,
                    rollouts=settings.rollouts,
                    round=context.round,
                    seed=derive_seed(context.plan.scene_seed(block.environment), "evaluate"),
                    salt=salt,
                    deadline=recipe.deadlines.episode,
                )


def _checking_again(agent: Agent, answers: int) -> Agent:
    rules = agent.rules or Rules()
    if rules.answers == answers:
        return agent
    return agent.model_copy(update={"rules": rules.model_copy(update={"answers": answers})})
