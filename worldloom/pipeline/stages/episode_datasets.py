"""The part of distilling that chooses whole episodes, and has their blocks write them as rows."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from worldloom.core.seeds import seeded_numpy
from worldloom.core.settings import Json
from worldloom.pipeline.groups import Passed, filter_groups
from worldloom.pipeline.scenes import BlockScenes
from worldloom.pipeline.stages.context import Context
from worldloom.pipeline.stages.dataset_rows import write_drafts
from worldloom.pipeline.tasks import Task
from worldloom.storage.records import Shard, TaskRecord
from worldloom.storage.shards import read_rows
from worldloom.supervision import EpisodeDataset
from worldloom.supervision.archive import ARCHIVE_TABLES, Archive

_EPISODES_PER_TASK = 1000  # bounds its memory
_OFFERED = "episode environment scene instance policy group turns success reward".split()  # noqa: SIM905


@dataclass(frozen=True, kw_only=True)
class WriteEpisodes(Task):
    scenes: BlockScenes
    shards: tuple[Shard, ...]  # the block's instances and frames, and the rounds of these episodes
    dataset: EpisodeDataset
    chosen: Mapping[str, Json]
    round: int

    def run(self, root: str) -> TaskRecord:
        archive, scene = Archive(self.shards), self.scenes.load()
        drafts = [
            draft
            for id, notes in self.chosen.items()
            for draft in self.dataset.drafts(
                archive.played(id, scene(archive.scene_of(id))), notes, self.round
            )
        ]
        block = self.scenes.block
        return write_drafts(root, block, self.round, [(self.dataset, drafts)], self.shards)


def passed_groups(context: Context, due: Sequence[EpisodeDataset]) -> Passed:
    shards = [s for found in due if found.takes_groups for s in _episode_shards(context, found)]
    return filter_groups(context, shards) if shards else Passed(None)


def from_episodes(
    context: Context, due: Sequence[EpisodeDataset], passed: Passed
) -> list[TaskRecord]:
    tasks = [task for dataset in due for task in _tasks(context, dataset, passed.scales)]
    nothing = TaskRecord(counts={f"samples/{dataset.name}/train": 0 for dataset in due})
    return [nothing, *context.run(tasks, "episodes")]


def _episode_shards(context: Context, dataset: EpisodeDataset) -> dict[Shard, int]:
    """The train episodes that a dataset chooses from, and the round that each shard counts as."""
    log, environments = context.log, context.plan.environments_for(dataset)
    shards = [s for s in log.shards("episodes") if s.split == "train"]
    inherited = max((shard.round for shard in shards if shard.root != log.url), default=0)
    rounds = {s: s.round - (0 if s.root == log.url else inherited) for s in shards}
    # A run that only distils has no round of its own to count back from.
    latest = context.round if context.plan.explored else 0
    return {
        shard: round
        for shard, round in rounds.items()
        if shard.environment in environments
        and (dataset.rounds_read is None or round > latest - dataset.rounds_read)
    }


def _tasks(
    context: Context, dataset: EpisodeDataset, scales: Mapping[str, float] | None
) -> list[WriteEpisodes]:
    """`scales` has the groups that passed the filter, if there is one."""
    offered = {
        shard: _offered(shard, round, dataset, scales)
        for shard, round in _episode_shards(context, dataset).items()
    }
    if not offered:
        return []
    rng = seeded_numpy(context.recipe.seed, dataset.name, context.round)
    chosen = dataset.choose(pa.concat_tables(offered.values()).sort_by("episode"), rng)
    by_block: dict[str, list[tuple[Shard, str]]] = defaultdict(list)
    for shard, rows in offered.items():
        by_block[shard.block] += [(shard, id) for id in rows["episode"].to_pylist() if id in chosen]
    return [
        _task(context, dataset, found[start : start + _EPISODES_PER_TASK], chosen, start)
        for found in by_block.values()
        for start in range(0, len(found), _EPISODES_PER_TASK)
    ]


def _offered(
    shard: Shard, round: int, dataset: EpisodeDataset, scales: Mapping[str, float] | None
) -> pa.Table:
    rows = pa.concat_tables(read_rows(shard, [*_OFFERED, "seed"]))
    # An imported episode with no seed was never played here, so its words are another program's.
    rows = rows.filter(pc.field("reward").is_valid() & pc.field("seed").is_valid()).select(_OFFERED)
    rows = rows.append_column("round", pa.array([round] * len(rows), pa.int32()))
    if not dataset.takes_groups:
        return rows
    found = [1.0 if scales is None else scales.get(group) for group in rows["group"].to_pylist()]
    return rows.append_column("scale", pa.array(found, pa.float64())).filter(
        pc.field("scale").is_valid()
    )


def _task(
    context: Context,
    dataset: EpisodeDataset,
    found: Sequence[tuple[Shard, str]],
    chosen: Mapping[str, Json],
    start: int,
) -> WriteEpisodes:
    log, block = context.log, found[0][0].block
    rounds = {(shard.root, shard.round) for shard, _ in found}
    archived = [
        shard
        for shard in log.block_shards(block, *ARCHIVE_TABLES)
        if shard.table == "instances" or (shard.root, shard.round) in rounds
    ]
    return WriteEpisodes(
        label=f"{block}-{dataset.name}-episodes-{start}",
        work=len(found),
        scenes=context.scenes(log.blocks[block]),
        shards=(*archived, *log.block_shards(block, "frame_index", "frames")),
        dataset=dataset,
        chosen={id: chosen[id] for _, id in found},
        round=context.round,
    )
