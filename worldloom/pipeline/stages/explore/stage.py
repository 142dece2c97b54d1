"""A round's episodes."""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from worldloom.agents import Agent
from worldloom.core.seeds import content_hash, derive_seed, seeded_numpy, stable_id, unit_interval
from worldloom.core.settings import data_settings
from worldloom.core.util.shares import apportion
from worldloom.curricula.decisions import Decision
from worldloom.curricula.filters import apply_filter
from worldloom.curricula.history import History, TaskPool
from worldloom.curricula.logic import SampledTasks
from worldloom.curricula.samplers import Uniform
from worldloom.engines.engine import Failure
from worldloom.graphs.index import INDEX_TABLES, BlockIndex
from worldloom.pipeline.planning.task_sizes import turns_per_task
from worldloom.pipeline.preflight.models import probe_explorers
from worldloom.pipeline.recipe.stages import EXPLORE
from worldloom.pipeline.stages.context import StageContext
from worldloom.pipeline.stages.explore.task_index import TaskIndex
from worldloom.pipeline.stages.rollouts import PlannedEpisode, roll_out
from worldloom.pipeline.stored.group_rewards import group_rewards
from worldloom.pipeline.stored.malformed import warn_if_nearly_all, with_example
from worldloom.pipeline.stored.scenes import BlockScenes
from worldloom.pipeline.work.item import WorkItem, combined
from worldloom.storage.records import SPLITS, Block, Manifest, Shard, Split, WorkRecord
from worldloom.storage.shards import ShardWriter, read_table


@dataclass(frozen=True, kw_only=True)
class Explore(WorkItem):
    scenes: BlockScenes
    shards: tuple[Shard, ...]  # the block's instances and index
    agent: Agent
    round: int
    seed: int
    salt: str  # keeps apart the ids of runs that share a seed but not their settings or past
    # A row for each draw: its number in the round, its instance's row in the block, its horizon.
    draws: np.ndarray
    group: int
    turns: int | None  # a budget, which may end the task before its draws do
    deadline: float

    def run(self, root: str) -> WorkRecord:
        writer = ShardWriter(root, self.scenes.block, self.round)
        counts = roll_out(
            self.agent,
            self._planned(),
            self.scenes.load(),
            BlockIndex.read(self.shards),
            writer,
            deadline=self.deadline,
            slots=self.slots,
            turns=self.turns,
        )
        return WorkRecord(shards=writer.close(), counts=dict(counts))

    def _planned(self) -> Iterator[PlannedEpisode]:
        block = self.scenes.block
        instances = read_table("instances", self.shards, ["scene", "instance", "spec"]).to_pylist()
        shared = {"environment": block.environment, "split": block.split, "round": self.round}
        for number, row, horizon in self.draws.tolist():
            scene, instance, spec = instances[row].values()
            group = stable_id(self.salt, instance, self.round, number)
            for member in range(self.group):
                labels = shared | {"scene": scene, "instance": instance, "group": group}
                labels["episode"] = stable_id(group, member)
                labels["seed"] = derive_seed(self.seed, number, member)
                labels["horizon"] = horizon
                yield PlannedEpisode(json.loads(spec), labels)

    @property
    def episodes(self) -> int:
        """Exact for a budget in episodes; for one in turns, the fewest that it can hold."""
        longest = int(self.draws[:, 2].max())
        return math.ceil(self.turns / longest) if self.turns else len(self.draws) * self.group


def explore(context: StageContext) -> Manifest:
    plan, round = context.plan, context.round
    probe_explorers(plan, round)
    state = plan.schedule.rounds.state(round)
    index = TaskIndex(plan, _blocks(context, "train")) if plan.curriculum.follows_tasks else None
    drawn = [result for split in SPLITS for result in _draw_split(context, split, index)]
    records = _run_items(context, [item for items, _ in drawn for item in items])
    train = [item for items, _ in drawn for item in items if item.scenes.block.split == "train"]
    refills = _refill(context, train, records, index)
    fields = combined(records)
    if index:
        state, shards = index.observe(state, fields["shards"])
        fields["shards"] += shards
    horizons, stored_state = plan.schedule.horizons(round), plan.schedule.rounds.stored(state)
    decisions = [
        *plan.schedule.rounds.decisions(round),
        *(d for _, own in drawn for d in own),
        *refills,
    ]
    manifest = context.manifest(decisions, horizons=horizons, course=stored_state, **fields)
    manifest = with_example(manifest, records)
    warn_if_nearly_all(manifest)
    return manifest


def _refill(
    context: StageContext, first: list[Explore], records: list[WorkRecord], index: TaskIndex | None
) -> list[Decision]:
    """Add to `records` further groups, for those that the filter would drop."""
    curriculum, decisions, wanted = context.recipe.curriculum, [], dict[str, int]()
    if (group_filter := curriculum.filter) is None:
        return []
    for attempt in range(1, group_filter.refill + 1):
        shards = [s for record in records for s in record.shards if s.split == "train"]
        episodes, steps = ([s for s in shards if s.table == t] for t in ("episodes", "steps"))
        rewards, items = group_rewards(episodes, steps, group_filter.components), list[Explore]()
        kept = apply_filter(group_filter, context.round, rewards).scales.keys()
        for name, groups in rewards.items():
            missing = wanted.setdefault(name, len(groups)) - len(kept & groups.keys())
            if missing > 0:
                work = sum(item.work for item in first if item.scenes.block.environment == name)
                budget = math.ceil(work * missing / wanted[name]) if curriculum.steps else missing
                blocks, pool = _blocks(context, "train")[name], index.pools[name] if index else None
                more = stable_id(attempt, group_filter.model_dump_json())
                items += _draw_environment(context, blocks, pool, budget, curriculum.group, more)[0]
                reason = f"the filter leaves {missing:,} of {wanted[name]:,} groups missing"
                decisions.append(Decision(context.round, "tasks", "refill", reason, {}, name))
        records += _run_items(context, items)
    return decisions


def _run_items(context: StageContext, items: Sequence[Explore]) -> list[WorkRecord]:
    committed = context.runner.committed(items)
    if _over_budget(context, items, committed):
        # The run stopped on these faults, so whatever caused them may be mended by now.
        for position, record in committed.items():
            if record.counts.get("faults"):
                context.runner.discard(items[position])
    records: dict[int, WorkRecord] = {}
    unit = "turns" if context.recipe.curriculum.steps else "episodes"
    with closing(context.runner.results(items, unit)) as results:
        for position, result in results:
            if isinstance(result, Failure):
                result = _set_aside(context, items[position], result)
            records[position] = result
            if result.counts.get("faults") and _over_budget(context, items, records):
                break
    if _over_budget(context, items, records):
        raise context.failure_budget_error(_faults_in(records), records.values())
    return [records[position] for position in range(len(items))]


def _blocks(context: StageContext, split: Split) -> dict[str, list[Block]]:
    """Those with a task to play, by environment."""
    blocks: dict[str, list[Block]] = {name: [] for name in context.plan.explored}
    for block in context.log.blocks.values():
        if block.split == split and block.instances and block.environment in blocks:
            blocks[block.environment].append(block)
    return {name: blocks[name] for name in blocks if blocks[name]}


def _draw_split(
    context: StageContext, split: Split, index: TaskIndex | None
) -> Iterator[tuple[list[Explore], list[Decision]]]:
    """Divide a split's budget among the environments, by weight."""
    recipe, plan, curriculum = context.recipe, context.plan, context.recipe.curriculum
    blocks = _blocks(context, split)
    pools = index.pools if index and split == "train" else {}
    budget, group = curriculum.steps or curriculum.episodes or 0, curriculum.group
    if split != "train":
        budget, group = math.ceil(budget * recipe.held_out.share - 1e-9), 1
    weights = [w for name, w in plan.schedule.weights(context.round).items() if name in blocks]
    if pools:
        weights = plan.curriculum.shares(plan.schedule.rounds.state(context.round), pools)
    offset = unit_interval(recipe.seed, "environments", context.round)
    parts = apportion(budget if curriculum.steps else budget // group, weights, offset)
    for (name, environment_blocks), part in zip(blocks.items(), parts, strict=True):
        if part:
            yield _draw_environment(context, environment_blocks, pools.get(name), part, group)


def _draw_environment(
    context: StageContext,
    blocks: list[Block],
    pool: TaskPool | None,
    budget: int,
    group: int,
    refill: str = "",
) -> tuple[list[Explore], list[Decision]]:
    """With no pool, instances are drawn uniformly, with one horizon. `refill` names a pass."""
    recipe, plan, curriculum = context.recipe, context.plan, context.recipe.curriculum
    name, split = blocks[0].environment, blocks[0].split
    agent = plan.agents.explorer(name, split, context.round)
    agent = plan.earlier_replies.inform(agent, name, context.round)
    horizon = plan.schedule.horizons(context.round)[name]
    # A run from others must not replay their draws. Their digests would tie its ids to pixels.
    lineage = [source.rows["steps"] for source in plan.sources]
    seed = derive_seed(recipe.seed, *lineage, name, split, context.round, *filter(None, [refill]))
    settings = {"rounds": None} | EXPLORE.select(data_settings(recipe))["curriculum"]
    settings |= {"horizon": horizon, "agent": data_settings(agent)}
    if agent.version != agent.kind:
        settings["version"] = agent.version
    del settings["stages"]  # a curriculum stage acts through the horizon, agent and draws
    # Agents go by the graph so far, so after other rounds the same settings play other episodes.
    past = [shard.digest for block in blocks for shard in context.log.shards("edges", block.id)]

    # Under a budget of turns, each task gets draws enough even if every episode ends at once.
    count = math.ceil(budget / group) if curriculum.steps else budget
    if pool:
        state = plan.schedule.rounds.state(context.round)
        draws = plan.curriculum.draw(state, name, pool, count, seed)
        past.append(content_hash(draws.tasks.tobytes() + draws.horizons.tobytes()))
    else:
        blank = History.blank(sum(block.instances for block in blocks))
        drawn = Uniform().draw(count, blank, context.round, seeded_numpy(seed, "draws"))
        draws = SampledTasks(drawn, np.full(count, horizon), [])
    salt = stable_id(seed, budget, json.dumps(settings), *past)
    turns = np.full(count, group) if curriculum.steps else group * draws.horizons
    episodes = budget / horizon if curriculum.steps else count * group
    most_turns = turns_per_task(recipe, plan.environments[name], agent, episodes, turns.sum())
    pieces = list(_pieces(blocks, draws, turns, most_turns))
    budgets = apportion(budget, [len(rows) for _, rows in pieces])
    items = [
        Explore(
            label=f"{block.id}-{rows[0, 0]}-{len(rows)}{refill}",
            work=share if curriculum.steps else len(rows) * group,
            scenes=context.scenes(block),
            shards=context.log.block_shards(block.id, "instances", *INDEX_TABLES),
            agent=agent,
            slots=agent.slots,
            round=context.round,
            seed=seed,
            salt=salt,
            draws=rows,
            group=group,
            turns=share if curriculum.steps else None,
            deadline=recipe.deadlines.episode,
        )
        for (block, rows), share in zip(pieces, budgets, strict=True)
        if share
    ]
    return items, draws.decisions


def _pieces(
    blocks: list[Block], draws: SampledTasks, turns: np.ndarray, most_turns: int
) -> Iterator[tuple[Block, np.ndarray]]:
    """Cut the draws by block and then by size, given the turns that each may take."""
    starts = np.cumsum([0, *(block.instances for block in blocks)])
    numbers = np.argsort(draws.tasks, kind="stable")
    by_block = np.split(numbers, np.searchsorted(draws.tasks[numbers], starts[1:-1]))
    for block, start, block_draws in zip(blocks, starts, by_block, strict=False):
        parts = min(len(block_draws), math.ceil(turns[block_draws].sum() / most_turns))
        for part in map(np.sort, np.array_split(block_draws, parts) if parts else ()):
            yield block, np.column_stack([part, draws.tasks[part] - start, draws.horizons[part]])


def _set_aside(context: StageContext, item: Explore, failure: Failure) -> WorkRecord:
    """All the episodes of a task that keeps failing count as faults."""
    block = item.scenes.block
    writer = ShardWriter(context.log.url, block, context.round)
    where = {"stage": EXPLORE.name, "round": context.round, "environment": block.environment}
    writer.add("faults", {**where, "task": item.label, **failure._asdict()})
    counts = {"faults": item.episodes, "set_aside/tasks": 1, "set_aside/episodes": item.episodes}
    return WorkRecord(shards=writer.close(), counts=dict(counts))


def _over_budget(
    context: StageContext, items: Sequence[Explore], records: dict[int, WorkRecord]
) -> bool:
    # A task still to come is taken to play all it could, so that stopping early is never wrong.
    episodes = sum(
        _episodes_in(records[i]) if i in records else item.work for i, item in enumerate(items)
    )
    return _faults_in(records) > context.recipe.failure_budget * episodes


def _episodes_in(record: WorkRecord) -> float:
    written = sum(shard.rows for shard in record.shards if shard.table == "episodes")
    return written + record.counts.get("set_aside/episodes", 0)


def _faults_in(records: dict[int, WorkRecord]) -> float:
    return sum(record.counts.get("faults", 0) for record in records.values())
