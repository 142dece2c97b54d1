"""The part of distilling that chooses whole episodes, and has their blocks write them as rows."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from worldloom.core.seeds import seeded_numpy
from worldloom.core.settings import Json
from worldloom.curricula.decisions import Decision
from worldloom.curricula.filters import apply_filter
from worldloom.graphs.index import INDEX_TABLES
from worldloom.pipeline.stages.context import StageContext
from worldloom.pipeline.stages.distill.rows import write_drafts
from worldloom.pipeline.stored.group_rewards import group_rewards
from worldloom.pipeline.stored.scenes import BlockScenes
from worldloom.pipeline.stored.status import empty_dataset
from worldloom.pipeline.work.item import WorkItem
from worldloom.storage.records import Block, Counts, Shard, Split, WorkRecord
from worldloom.storage.shards import ShardWriter, read_rows
from worldloom.supervision import EpisodeDataset
from worldloom.supervision.episode_reader import EPISODE_TABLES, EpisodeReader
from worldloom.supervision.episodes.experience import Experience, success_index

_EPISODES_PER_ITEM = 1000  # bounds the work that a kill loses
_CANDIDATE_COLUMNS = "episode environment scene instance policy group turns success reward".split()  # noqa: SIM905


@dataclass(frozen=True, kw_only=True)
class WriteEpisodes(WorkItem):
    scenes: BlockScenes
    shards: tuple[Shard, ...]  # the block's instances and frames, and the rounds of these episodes
    dataset: EpisodeDataset
    chosen: Mapping[str, Json]
    round: int

    def run(self, root: str) -> WorkRecord:
        reader, scene = EpisodeReader(self.shards), self.scenes.load()
        chosen = self.dataset.add_notes(self.chosen, reader, Experience(self.shards, scene))
        drafts = (
            draft
            for id, notes in chosen.items()
            for draft in self.dataset.drafts(
                reader.played(id, scene(reader.scene_of(id))), notes, self.round
            )
        )
        block = self.scenes.block
        return write_drafts(root, block, self.round, [(self.dataset, drafts)], self.shards)


@dataclass(frozen=True, kw_only=True)
class IndexSuccesses(WorkItem):
    block: Block
    shards: tuple[Shard, ...]  # its last index, and the episodes and steps since then
    round: int

    def run(self, root: str) -> WorkRecord:
        writer = ShardWriter(root, self.block, self.round)
        writer.write("success_index", success_index(self.shards))
        return WorkRecord(shards=writer.close())


class FilterResult(NamedTuple):
    scales: dict[str, float] | None  # each group kept, with its advantages' factor; None for all
    decisions: Sequence[Decision] = ()
    metrics: dict[str, float] = {}


def filter_groups(context: StageContext, due: Sequence[EpisodeDataset]) -> FilterResult:
    """Apply `curriculum.filter` to all groups at once. Episodes with a fault are not scored."""
    group_filter, log = context.recipe.curriculum.filter, context.log
    shards = (
        s for dataset in due if dataset.takes_groups for s in _episode_shards(context, dataset)
    )
    if group_filter is None or not (episodes := list(dict.fromkeys(shards))):
        return FilterResult(None)
    rewards = group_rewards(episodes, log.shards("steps"), group_filter.components)
    scales, decisions, metrics = apply_filter(group_filter, context.round, rewards)
    return FilterResult(scales, decisions, metrics)


def from_episodes(
    context: StageContext, due: Sequence[EpisodeDataset], passed: FilterResult
) -> list[WorkRecord]:
    candidates = {dataset.name: _candidates(context, dataset, passed.scales) for dataset in due}
    blocks = {s.block for d in due if d.reads_experience for s in candidates[d.name]}
    indexes = context.runner.run([_index_item(context, id) for id in sorted(blocks)], "blocks")
    successes = {shard.block: shard for record in indexes for shard in record.shards}
    items = [i for d in due for i in _work_items(context, d, candidates[d.name], successes)]
    held_out = (
        _candidates(context, d, None, "validation") if d.has_validation else {} for d in due
    )
    validation = [
        item for pair in zip(due, held_out, strict=True) for item in _work_items(context, *pair)
    ]
    records = context.runner.run(items + validation, "episodes")
    counts: Counts = {}
    for dataset in due:
        counts[key := f"samples/{dataset.name}/train"] = 0
        if not any(record.counts.get(key) for record in records):
            any_chosen = any(item.dataset is dataset for item in items)
            cause = _why_empty(context, dataset, candidates[dataset.name], any_chosen)
            counts |= empty_dataset(dataset.name, cause)
    return [WorkRecord(counts=counts), *indexes, *records]


def _index_item(context: StageContext, block: str) -> IndexSuccesses:
    log = context.log
    index, played = log.shards("success_index", block), log.block_shards(block, "episodes", "steps")
    new = [s for s in played if not index or (s.root == log.url and s.round > index[0].round)]
    shards, label = (*index, *new), f"{block}-successes"
    return IndexSuccesses(label=label, block=log.blocks[block], shards=shards, round=context.round)


def _why_empty(
    context: StageContext,
    dataset: EpisodeDataset,
    candidates: Mapping[Shard, pa.Table],
    any_chosen: bool,
) -> str:
    if any_chosen:
        return "the episodes that it chose gave no rows, as when all their replies are left out"
    if not candidates:
        return "its environments have no train episodes in the rounds that it reads"
    if episodes := pa.concat_tables(candidates.values()):
        return dataset.why_empty(episodes) or "it chose none of the train episodes"
    if any(map(len, _candidates(context, dataset, None).values())):
        return "no group passed curriculum.filter; the `decisions` table has the statistics"
    return "every train episode ended in a fault, or was imported without being replayed"


def _episode_shards(
    context: StageContext, dataset: EpisodeDataset, split: Split = "train"
) -> dict[Shard, int]:
    """The shards of the episodes that a dataset chooses from, each with a shift of its rounds.

    Inherited rounds are numbered up to 0.
    """
    log, environments = context.log, context.plan.environments_for(dataset)
    if split != "train":
        environments = [*filter(context.plan.agents.has_held_out_demonstrations, environments)]
    shards = [s for s in log.shards("episodes") if s.split == split]
    inherited = max((shard.round for shard in shards if shard.root != log.url), default=0)
    shifts = {s: 0 if s.root == log.url else -inherited for s in shards}
    unread = _last_unread_round(context, dataset)
    return {
        shard: shift
        for shard, shift in shifts.items()
        if shard.environment in environments and shard.round + shift > unread
    }


def _last_unread_round(context: StageContext, dataset: EpisodeDataset) -> float:
    if dataset.rounds_read == "new":
        key, manifests = f"samples/{dataset.name}/train", reversed(context.log.manifests)
        return next((m.round for m in manifests if key in m.counts), -math.inf)
    # A run that only distils has no round of its own to count back from.
    latest = context.round if context.plan.explored else 0
    return latest - (dataset.rounds_read or math.inf)


def _candidates(
    context: StageContext,
    dataset: EpisodeDataset,
    scales: Mapping[str, float] | None,
    split: Split = "train",
) -> dict[Shard, pa.Table]:
    """The episodes that a dataset may choose. `scales` has the groups that passed the filter."""
    candidates = {}
    unread = _last_unread_round(context, dataset)
    for shard, shift in _episode_shards(context, dataset, split).items():
        rows = pa.concat_tables(read_rows(shard, [*_CANDIDATE_COLUMNS, "round", "seed"]))
        # An imported episode with no seed was never replayed, so its text is another program's.
        rows = rows.filter(pc.field("reward").is_valid() & pc.field("seed").is_valid())
        rounds = pc.add(rows["round"], pa.scalar(shift, pa.int32()))
        rows = rows.select(_CANDIDATE_COLUMNS).append_column("round", rounds)
        rows = rows.filter(pc.field("round") > unread)  # a copy's shard may hold earlier ones too
        if dataset.takes_groups:
            factors = [1.0 if scales is None else scales.get(g) for g in rows["group"].to_pylist()]
            rows = rows.append_column("scale", pa.array(factors, pa.float64()))
            rows = rows.filter(pc.field("scale").is_valid())
        candidates[shard] = rows
    return candidates


def _work_items(
    context: StageContext,
    dataset: EpisodeDataset,
    candidates: Mapping[Shard, pa.Table],
    successes: Mapping[str, Shard] = {},
) -> Iterator[WriteEpisodes]:
    if not candidates:
        return
    log, rng = context.log, seeded_numpy(context.recipe.seed, dataset.name, context.round)
    chosen = dataset.choose(pa.concat_tables(candidates.values()).sort_by("episode"), rng)
    by_block: dict[str, list[tuple[Shard, str]]] = defaultdict(list)
    for shard, rows in candidates.items():
        by_block[shard.block] += [(shard, id) for id in rows["episode"].to_pylist() if id in chosen]
    for block, episodes in by_block.items():
        shared = log.block_shards(block, "frame_index", "frames")
        if dataset.reads_experience and block in successes:
            shared += (successes[block], *log.block_shards(block, *INDEX_TABLES))
        for start in range(0, len(episodes), _EPISODES_PER_ITEM):
            part = episodes[start : start + _EPISODES_PER_ITEM]
            rounds = {(shard.root, shard.round) for shard, _ in part}
            stored = log.block_shards(block, *EPISODE_TABLES)
            needed = (s for s in stored if s.table == "instances" or (s.root, s.round) in rounds)
            yield WriteEpisodes(
                label=f"{block}-{dataset.name}-episodes-{start}",
                work=len(part),
                scenes=context.scenes(log.blocks[block]),
                shards=(*needed, *shared),
                dataset=dataset,
                chosen={id: chosen[id] for _, id in part},
                round=context.round,
            )
