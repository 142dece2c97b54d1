"""Adding a round's episodes to the graphs. One task owns each block."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from worldloom.core.abilities import Dynamics
from worldloom.core.seeds import stable_id
from worldloom.graphs.building import GraphUpdate, grow, transitions_of
from worldloom.graphs.graph import Edges
from worldloom.graphs.index import INDEX_TABLES, BlockIndex
from worldloom.pipeline.recipe.stages import EXPLORE
from worldloom.pipeline.stages.context import StageContext
from worldloom.pipeline.stored.scenes import BlockScenes, Scenes
from worldloom.pipeline.work.item import WorkItem, combined
from worldloom.storage.frames import index_frames
from worldloom.storage.records import Counts, Manifest, Shard, WorkRecord
from worldloom.storage.shards import ShardWriter, read_shard, read_table

_ROWS_PER_SHARD = 250_000


@dataclass(frozen=True, kw_only=True)
class BuildGraphs(WorkItem):
    scenes: BlockScenes
    round: int
    index: tuple[Shard, ...]  # as of the last round
    new_shards: tuple[Shard, ...]  # what this round's explore or distill tasks wrote
    node_shards: tuple[str, ...]  # the paths of all earlier ones
    amends: Shard | None = None  # a `graphs` shard to replace, where no episodes are added

    def run(self, root: str) -> WorkRecord:
        scenes, writer = self.scenes.load(), ShardWriter(root, self.scenes.block, self.round)
        update = grow(
            BlockIndex.read(self.index),
            read_table("found_nodes", self.new_shards),
            read_table("found_pictures", self.new_shards),
            _read_transitions(self.new_shards),
            scenes,
        )
        frames = index_frames(shard for shard in self.new_shards if shard.table == "frames")
        writer.write(
            "frame_index", pa.concat_tables([read_table("frame_index", self.index), frames])
        )
        return self.commit(update, scenes, writer)

    def commit(self, update: GraphUpdate, scenes: Scenes, writer: ShardWriter) -> WorkRecord:
        block, index = self.scenes.block, update.grown
        index.write(writer)
        # Each node has one row in the run, so giving an old one its image means rewriting them.
        nodes = np.arange(len(index.nodes)) if update.repictured else update.new_nodes
        for start in range(0, len(nodes), _ROWS_PER_SHARD):
            rows = index.nodes.take(nodes[start : start + _ROWS_PER_SHARD])
            writer.write(
                "nodes", rows.append_column("environment", pa.repeat(block.environment, len(rows)))
            )
        # Another run's episodes may take the very same edges, and a join must count both.
        origin = stable_id(*(shard.sha256 for shard in self.new_shards if shard.table == "steps"))
        for start in range(0, len(update.new_edges.counts), _ROWS_PER_SHARD):
            edges = update.new_edges.take(slice(start, start + _ROWS_PER_SHARD))
            writer.write("edges", self._edge_rows(index, edges), origin=origin)
        pa.default_memory_pool().release_unused()
        totals = self._write_metrics(index, scenes, writer)
        retired = list(self.node_shards) if update.repictured else []
        retired += [self.amends.path] if self.amends else []
        return WorkRecord(shards=writer.close(), retired=retired, totals={block.id: totals})

    def _edge_rows(self, index: BlockIndex, edges: Edges) -> pa.Table:
        rows = len(edges.counts)
        return pa.table(
            {
                "environment": pa.repeat(self.scenes.block.environment, rows),
                "scene": index.nodes["scene"].take(edges.sources),
                "round": np.full(rows, self.round, np.int32),
                "source": index.nodes["node"].take(edges.sources),
                "action": pa.array(index.actions, pa.string()).take(edges.actions),
                "target": index.nodes["node"].take(edges.targets),
                "count": edges.counts,
                "origin": pc.if_else(edges.counts > 0, "observed", "inferred"),
            }
        )

    def _write_metrics(self, index: BlockIndex, scenes: Scenes, writer: ShardWriter) -> Counts:
        totals: Counter[str] = Counter()
        round = read_shard(self.amends, ["round"])[0][0].as_py() if self.amends else self.round
        labels = {"environment": self.scenes.block.environment, "round": round}
        for name in index.spans:
            graph, scene = index.graph(name), scenes(name)
            metrics = graph.metrics()
            usable = graph.nodes["state"].filter(graph.usable).combine_chunks()
            coverage = scene.coverage(usable) if isinstance(scene, Dynamics) else None
            writer.add("graphs", {**labels, **metrics, "scene": name, "coverage": coverage})
            totals.update({key: n for key, n in metrics.items() if not key.endswith("degree")})
            totals.update({} if coverage is None else {"coverage": coverage})
        return dict(totals)


def _read_transitions(shards: tuple[Shard, ...]) -> pa.Table:
    """A shard at a time, since the work needs several times the size of the steps."""
    parts = [[shard] for shard in shards if shard.table == "steps"] or [[]]
    steps = (read_table("steps", part, ["source", "actions", "via"]) for part in parts)
    return pa.concat_tables(map(transitions_of, steps))


def graph(context: StageContext) -> Manifest:
    log = context.log
    explored = next(m for m in reversed(log.manifests) if m.stage == EXPLORE.name)
    by_block = defaultdict(list)
    for shard in explored.shards:
        if shard.block:
            by_block[shard.block].append(shard)
    items = [
        BuildGraphs(
            label=block,
            work=log.blocks[block].scenes,
            scenes=context.scenes(log.blocks[block]),
            round=context.round,
            index=log.block_shards(block, *INDEX_TABLES, "frame_index"),
            new_shards=tuple(shards),
            node_shards=tuple(shard.path for shard in log.shards("nodes", block)),
        )
        for block, shards in by_block.items()
    ]
    return context.manifest(**combined(context.runner.run(items, "scenes")))
