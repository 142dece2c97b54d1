"""A round's episodes."""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from worldloom.agents import Agent
from worldloom.core.errors import WorldloomError
from worldloom.core.seeds import derive_seed, seeded_numpy, stable_id, unit_interval
from worldloom.core.settings import essence
from worldloom.core.shares import apportion
from worldloom.curricula.history import History
from worldloom.curricula.samplers import Uniform
from worldloom.graphs.index import INDEX_TABLES, BlockIndex
from worldloom.pipeline.engines.engine import Failure
from worldloom.pipeline.scenes import BlockScenes
from worldloom.pipeline.stages.context import Context
from worldloom.pipeline.stages.rollouts import Planned, play
from worldloom.pipeline.tasks import Task, combined
from worldloom.storage.records import SPLITS, Block, Manifest, Shard, Split, TaskRecord
from worldloom.storage.shards import ShardWriter, read_table


@dataclass(frozen=True, kw_only=True)
class Explore(Task):
    scenes: BlockScenes
    shards: tuple[Shard, ...]  # the block's instances and index
    agent: Agent
    round: int
    horizon: int
    seed: int
    salt: str  # keeps apart the ids of runs that share a seed but not their settings or past
    draws: np.ndarray  # rows of: the draw's number in the round, its instance's row in the block
    group: int
    turns: int | None  # a budget, which may end the task before its draws do
    deadline: float

    def run(self, root: str) -> TaskRecord:
        writer = ShardWriter(root, self.scenes.block, self.round)
        counts = play(
            self.agent,
            self._planned(),
            self.scenes.load(),
            BlockIndex.read(self.shards),
            writer,
            deadline=self.deadline,
            slots=self.slots,
            turns=self.turns,
        )
        return TaskRecord(shards=writer.close(), counts=dict(counts))

    def _planned(self) -> Iterator[Planned]:
        block = self.scenes.block
        instances = read_table("instances", self.shards, ["scene", "instance", "spec"]).to_pylist()
        shared = {"environment": block.environment, "split": block.split, "round": self.round}
        for number, row in zip(*self.draws.T.tolist(), strict=True):
            scene, instance, spec = instances[row].values()
            group = stable_id(self.salt, instance, self.round, number)
            for member in range(self.group):
                labels = shared | {"scene": scene, "instance": instance, "group": group}
                labels["episode"] = stable_id(group, member)
                labels["seed"] = derive_seed(self.seed, number, member)
                labels["horizon"] = self.horizon
                yield Planned(json.loads(spec), labels)

    @property
    def episodes(self) -> int:
        """Exact for a budget in episodes; for one in turns, the fewest that it can hold."""
        return math.ceil(self.turns / self.horizon) if self.turns else len(self.draws) * self.group


def explore(context: Context) -> Manifest:
    tasks = [task for split in SPLITS for task in _split_tasks(context, split)]
    kept = context.committed(tasks)
    if _over_budget(context, tasks, kept):
        # The run stopped on these faults, so whatever caused them may be mended by now.
        for position, record in kept.items():
            if record.counts.get("faults"):
                context.discard(tasks[position])
    records: dict[int, TaskRecord] = {}
    unit = "turns" if context.recipe.curriculum.steps else "episodes"
    with closing(context.results(tasks, unit)) as results:
        for position, result in results:
            if isinstance(result, Failure):
                result = _set_aside(context, tasks[position], result)
            records[position] = result
            if result.counts.get("faults") and _over_budget(context, tasks, records):
                raise _budget_error(context, records)
    if _over_budget(context, tasks, records):
        raise _budget_error(context, records)
    made = combined(records[position] for position in range(len(tasks)))
    horizons = context.plan.horizons(context.round)
    return Manifest(stage="explore", round=context.round, horizons=horizons, **made)


def _split_tasks(context: Context, split: Split) -> Iterator[Explore]:
    """Divide a split's budget among the environments, by weight."""
    recipe, curriculum = context.recipe, context.recipe.curriculum
    blocks: dict[str, list[Block]] = {name: [] for name in context.plan.explored}
    for block in context.log.blocks.values():
        if block.split == split and block.instances and block.environment in blocks:
            blocks[block.environment].append(block)
    budget, group = curriculum.steps or curriculum.episodes or 0, curriculum.group
    if split != "train":
        budget, group = math.ceil(budget * recipe.held_out.share - 1e-9), 1
    weights = [
        context.plan.environments[name].weight * bool(found) for name, found in blocks.items()
    ]
    offset = unit_interval(recipe.seed, "environments", context.round)
    parts = apportion(budget if curriculum.steps else budget // group, weights, offset)
    for (name, found), part in zip(blocks.items(), parts, strict=True):
        if part:
            yield from _environment_tasks(context, name, found, part, group)


def _environment_tasks(
    context: Context, name: str, blocks: list[Block], budget: int, group: int
) -> Iterator[Explore]:
    """Draw instances, and cut the draws by block and then by size."""
    recipe, plan, curriculum, split = (
        context.recipe,
        context.plan,
        context.recipe.curriculum,
        blocks[0].split,
    )
    agent, horizon = plan.agent(name, split, context.round), plan.horizons(context.round)[name]
    # A run from others must not replay their draws. Their digests would tie its ids to pixels.
    lineage = [source.rows["steps"] for source in plan.sources]
    seed = derive_seed(recipe.seed, *lineage, name, split, context.round)
    settings = essence(curriculum) | {"rounds": None, "horizon": horizon, "agent": essence(agent)}
    # Agents go by the graph so far, so after other rounds the same settings play other episodes.
    past = [shard.digest for block in blocks for shard in context.log.shards("edges", block.id)]
    salt = stable_id(seed, budget, json.dumps(settings), *past)

    # Under a budget of turns, each task gets draws enough even if every episode ends at once.
    count = math.ceil(budget / group) if curriculum.steps else budget
    turns_per_draw = group if curriculum.steps else group * horizon
    most_turns = curriculum.turns_per_task or plan.environments[name].turns_per_task
    sampler = curriculum.tasks if split == "train" else Uniform()
    starts = np.cumsum([0, *(block.instances for block in blocks)])
    drawn = sampler.draw(count, History.blank(starts[-1]), 0, seeded_numpy(seed, "draws"))
    numbers = np.argsort(drawn, kind="stable")
    pieces = []
    by_block = np.split(numbers, np.searchsorted(drawn[numbers], starts[1:-1]))
    for block, start, mine in zip(blocks, starts, by_block, strict=False):
        parts = min(len(mine), math.ceil(len(mine) * turns_per_draw / most_turns))
        for part in map(np.sort, np.array_split(mine, parts) if parts else ()):
            pieces.append((block, np.column_stack([part, drawn[part] - start])))
    budgets = apportion(budget, [len(draws) for _, draws in pieces])
    for (block, draws), turns in zip(pieces, budgets, strict=True):
        if turns:
            yield Explore(
                label=f"{block.id}-{draws[0, 0]}",
                work=turns if curriculum.steps else len(draws) * group,
                scenes=context.scenes(block),
                shards=context.log.block_shards(block.id, "instances", *INDEX_TABLES),
                agent=agent,
                slots=agent.slots,
                round=context.round,
                horizon=horizon,
                seed=seed,
                salt=salt,
                draws=draws,
                group=group,
                turns=turns if curriculum.steps else None,
                deadline=recipe.deadlines.episode,
            )


def _set_aside(context: Context, task: Explore, failure: Failure) -> TaskRecord:
    """All the episodes of a task that keeps failing count as faults."""
    block = task.scenes.block
    writer = ShardWriter(context.log.url, block, context.round)
    where = {"stage": "explore", "round": context.round, "environment": block.environment}
    writer.add("faults", {**where, "task": task.label, **failure._asdict()})
    counts = {"faults": task.episodes, "set_aside/tasks": 1, "set_aside/episodes": task.episodes}
    return TaskRecord(shards=writer.close(), counts=dict(counts))


def _over_budget(
    context: Context, tasks: Sequence[Explore], records: dict[int, TaskRecord]
) -> bool:
    faults = sum(record.counts.get("faults", 0) for record in records.values())
    # A task still to come is taken to play all it could, so that stopping early is never wrong.
    episodes = sum(
        _episodes_in(records[i]) if i in records else task.work for i, task in enumerate(tasks)
    )
    return faults > context.recipe.failure_budget * episodes


def _episodes_in(record: TaskRecord) -> float:
    played = sum(shard.rows for shard in record.shards if shard.table == "episodes")
    return played + record.counts.get("set_aside/episodes", 0)


def _budget_error(context: Context, records: dict[int, TaskRecord]) -> WorldloomError:
    faults = sum(record.counts.get("faults", 0) for record in records.values())
    shards = [s for record in records.values() for s in record.shards if s.table == "faults"]
    example = read_table("faults", shards[:1]).to_pylist()[0]
    return WorldloomError(
        f"{context.step}: {faults:,.0f} episodes ended in a fault, more than the failure_budget of "
        f"{context.recipe.failure_budget:.0%} allows. Mend the cause or raise the budget, then run "
        f"the same command again. One fault, in '{example['environment']}':\n"
        f"{example['traceback'].strip() or example['error']}"
    )
