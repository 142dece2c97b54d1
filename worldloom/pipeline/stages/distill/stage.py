"""A round's samples.

For the kinds made from graphs, blocks are asked for equal shares. What some cannot give is asked of
the others in a further pass, and what nobody can give is reported as a shortfall. Views that
samples show and the graphs lack are added to the graphs after each pass.
"""

import itertools
import math
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from worldloom.agents.replies import ReplyStyle
from worldloom.core.seeds import derive_seed, seeded, unit_interval
from worldloom.core.util.shares import apportion
from worldloom.graphs.index import INDEX_TABLES
from worldloom.pipeline.stages.context import StageContext
from worldloom.pipeline.stages.distill.episodes import filter_groups, from_episodes
from worldloom.pipeline.stages.distill.rows import write_drafts
from worldloom.pipeline.stages.graph import BuildGraphs
from worldloom.pipeline.stored.scene_data import SceneDataCache
from worldloom.pipeline.stored.scenes import BlockScenes
from worldloom.pipeline.stored.status import empty_dataset
from worldloom.pipeline.work.item import WorkItem, combined
from worldloom.storage.records import SPLITS, Block, Counts, Manifest, Shard, Split, WorkRecord
from worldloom.storage.shards import ShardWriter, read_table
from worldloom.storage.tables import INDEXES
from worldloom.supervision import EpisodeDataset, GraphDataset, PathSampler
from worldloom.supervision.samples import Draft
from worldloom.supervision.sampling import SamplingState

_MOST_PER_PASS = 5000  # samples of one dataset from one block; bounds a task's time and memory
_GRAPH_TABLES = (*INDEX_TABLES, "frame_index", "frames", "nodes", "graphs")


@dataclass(frozen=True, kw_only=True)
class Distill(WorkItem):
    scenes: BlockScenes
    shards: tuple[Shard, ...]  # the block's graph, frames, instances and recent episodes
    orders: tuple[tuple[GraphDataset, int], ...]
    round: int
    horizon: int
    replies: ReplyStyle | None
    seed: int

    def run(self, root: str) -> WorkRecord:
        block = self.scenes.block
        ids = set(read_table("sample_index", self.shards)["id"].to_pylist())
        drafts, views = self._draft_all(root, ids)
        records = [views, self._add_to_graphs(views.shards).run(root)] if views.shards else []
        records.append(write_drafts(root, block, self.round, drafts, _after(self.shards, records)))
        writer = ShardWriter(root, block, self.round)
        writer.write("sample_index", pa.table({"id": pa.array(sorted(ids), pa.string())}))
        return WorkRecord(**combined([*records, WorkRecord(shards=writer.close())]))

    def _draft_all(
        self, root: str, ids: set[str]
    ) -> tuple[list[tuple[GraphDataset, list[Draft]]], WorkRecord]:
        """Each dataset's drafts, and the record of the nodes and frames that they add."""
        writer = ShardWriter(root, self.scenes.block, self.round)
        scenes = self.scenes.load()
        scene_cache = SceneDataCache(scenes, self.shards, self.horizon, self.replies, writer)
        drafts = [
            (dataset, _by_frames(itertools.islice(self._drafts(dataset, scene_cache, ids), count)))
            for dataset, count in self.orders
        ]
        flaws = sum((explored.drawn for explored in scene_cache.explored.values()), Counter())
        counts: Counts = {f"pictures/{flaw or 'usable'}": n for flaw, n in flaws.items()}
        return drafts, WorkRecord(shards=writer.close(), counts=counts)

    def _add_to_graphs(self, views: Sequence[Shard]) -> BuildGraphs:
        return BuildGraphs(
            label=self.label,
            scenes=self.scenes,
            round=self.round,
            index=self.shards,
            new_shards=tuple(views),
            node_shards=tuple(shard.path for shard in self.shards if shard.table == "nodes"),
            amends=next(shard for shard in reversed(self.shards) if shard.table == "graphs"),
        )

    def _drafts(
        self, dataset: GraphDataset, scene_cache: SceneDataCache, ids: set[str]
    ) -> Iterator[Draft]:
        """Scenes take turns, and drop out when they have no more to give."""
        sampling = SamplingState(dataset.name, ids, seeded(self.seed, dataset.name))

        def from_scene(name: str) -> Iterator[Draft]:
            scene_data = scene_cache(name)
            for evidence in dataset.draw(PathSampler(scene_data, sampling, dataset.least_overlap)):
                id = sampling.sample_id(*dataset.identity(evidence))
                if id not in ids:
                    sampling.note(id, evidence.path.actions)
                    if draft := dataset.draft(evidence, scene_data, id):
                        yield draft

        names = sampling.rng.sample(list(scene_cache.index.spans), len(scene_cache.index.spans))
        queue = deque(itertools.islice(from_scene(name), dataset.per_scene) for name in names)
        while queue:
            if draft := next(queue[0], None):
                queue.rotate(-1)
                yield draft
            else:
                queue.popleft()


def _by_frames(drafts: Iterable[Draft]) -> list[Draft]:
    """Drafts with the same images become neighbours, whose images a shard stores only once."""
    groups = defaultdict(list)
    for draft in drafts:
        groups[tuple(draft.frames) or draft.row["id"]].append(draft)
    return [draft for group in groups.values() for draft in group]


class _Demand:
    """What one dataset still wants of one split, and the blocks that may still give it."""

    def __init__(self, context: StageContext, dataset: GraphDataset, split: Split) -> None:
        self.dataset, self.split, self._context = dataset, split, context
        # A curriculum stage may leave an environment out.
        weights = context.plan.schedule.weights(context.round)
        environments = [name for name in context.plan.environments_for(dataset) if weights[name]]
        known = context.log.blocks.values()
        blocks = [b for b in known if b.split == split and b.environment in environments]
        share = 1.0 if split == "train" else context.recipe.held_out.share
        if not (blocks and share):
            self.left = 0
        elif dataset.per_scene:
            self.left = dataset.per_scene * sum(block.scenes for block in blocks)
        else:
            self.left = math.ceil((dataset.samples or 0) * share - 1e-9)
        self._has_scenes, self._written = bool(blocks), 0
        self._blocks = {b.id: b for b in blocks if context.log.shards("node_index", b.id)}

    def orders(self, number: int) -> dict[str, int]:
        """What to ask of each block in a pass."""
        blocks, context = list(self._blocks.values()), self._context
        if self.dataset.per_scene:
            return {
                b.id: self.dataset.per_scene * b.scenes for b in blocks if self.left and not number
            }
        scenes: Counter[str] = Counter()
        for block in blocks:
            scenes[block.environment] += block.scenes
        shares = context.plan.schedule.weights(context.round)
        weights = [shares[b.environment] * b.scenes / scenes[b.environment] for b in blocks]
        offset = unit_interval(context.recipe.seed, self.dataset.name, context.round, number)
        parts = zip(blocks, apportion(self.left, weights, offset), strict=True)
        return {block.id: min(part, _MOST_PER_PASS) for block, part in parts if part}

    def receive(self, block: str, ordered: int, record: WorkRecord) -> None:
        written = int(record.counts[f"samples/{self.dataset.name}/{self.split}"])
        self.left -= written
        self._written += written
        if written < ordered:
            del self._blocks[block]

    def counts(self) -> Counts:
        """The shortfall and, if the train split got nothing, the cause."""
        name = self.dataset.name
        counts = {f"short/samples/{name}/{self.split}": float(self.left)} if self.left else {}
        if self.split == "train" and not self._written:
            counts |= empty_dataset(name, self._why_empty())
        return counts

    def _why_empty(self) -> str:
        if not self._has_scenes:
            return "none of its environments has a train scene and a weight above 0"
        log, environments = self._context.log, self._context.plan.environments_for(self.dataset)
        blocks = (b for b in log.blocks.values() if b.split == "train")
        totals = (log.totals.get(b.id, {}) for b in blocks if b.environment in environments)
        if not any(total.get("observed_edges") for total in totals):
            return "no train episode made a move; look at malformed turns and faults"
        return self.dataset.why_empty


def distill(context: StageContext) -> Manifest:
    due = context.plan.schedule.datasets(context.round)
    records = _from_graphs(
        context, [dataset for dataset in due if isinstance(dataset, GraphDataset)]
    )
    of_episodes = [dataset for dataset in due if isinstance(dataset, EpisodeDataset)]
    passed = filter_groups(context, of_episodes)
    fields = combined(records + from_episodes(context, of_episodes, passed))
    horizons = context.plan.schedule.horizons(context.round)
    return context.manifest(passed.decisions, horizons=horizons, metrics=passed.metrics, **fields)


def _from_graphs(context: StageContext, due: list[GraphDataset]) -> list[WorkRecord]:
    demands = [_Demand(context, dataset, split) for dataset in due for split in SPLITS]
    passes: dict[str, list[WorkRecord]] = defaultdict(list)  # by block
    for number in itertools.count():
        orders: dict[str, list[tuple[_Demand, int]]] = {}
        for demand in demands:
            for block, count in demand.orders(number).items():
                orders.setdefault(block, []).append((demand, count))
        if not orders:
            break
        blocks = context.log.blocks
        items = [
            _work_item(context, blocks[id], block_orders, number, passes[id])
            for id, block_orders in orders.items()
        ]
        results = context.runner.run(items, "samples")
        for (block, block_orders), record in zip(orders.items(), results, strict=True):
            passes[block].append(record)
            for demand, count in block_orders:
                demand.receive(block, count, record)
    # A manifest cannot retire its own shards, so it omits those that a later pass replaced.
    records = [WorkRecord(**combined(own) | {"shards": _after((), own)}) for own in passes.values()]
    return [*records, *(WorkRecord(counts=demand.counts()) for demand in demands)]


def _after(shards: Iterable[Shard], records: Iterable[WorkRecord]) -> list[Shard]:
    """One block's shards, as they will be once these records are committed one after another."""
    current = list(shards)
    for record in records:
        replaced = INDEXES.keys() & {shard.table for shard in record.shards}
        current = [s for s in current if s.table not in replaced and s.path not in record.retired]
        current += record.shards
    return current


def _work_item(
    context: StageContext,
    block: Block,
    block_orders: list[tuple[_Demand, int]],
    number: int,
    earlier_passes: Sequence[WorkRecord],
) -> Distill:
    log, round = context.log, context.round
    episodes = log.block_shards(block.id, "episodes", "steps")
    # Episodes that an earlier round has distilled are not read again, unless none are newer.
    distilled = round - max(demand.dataset.every for demand, _ in block_orders)
    recent = [shard for shard in episodes if shard.root == log.url and shard.round > distilled]
    rules = context.plan.agents.learner(block.environment, round).rules
    committed = log.block_shards(block.id, *_GRAPH_TABLES, "instances", "sample_index")
    return Distill(
        label=f"{block.id}-{number}",
        work=sum(count for _, count in block_orders),
        scenes=context.scenes(block),
        shards=(
            *_after(committed, earlier_passes),
            *(recent if distilled and recent else episodes),
        ),
        orders=tuple((demand.dataset, count) for demand, count in block_orders),
        round=round,
        horizon=context.plan.schedule.horizons(round).get(block.environment, 0),
        replies=rules.replies if rules else None,
        seed=derive_seed(context.recipe.seed, block.id, round, number),
    )
