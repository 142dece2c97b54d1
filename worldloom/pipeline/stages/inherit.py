"""Starting from other runs. Only where several explored the same block is anything written."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from worldloom.core.environment import Generator
from worldloom.graphs.building import grow
from worldloom.graphs.index import INDEX_TABLES, BlockIndex
from worldloom.pipeline.stages.context import StageContext
from worldloom.pipeline.stages.graph import BuildGraphs
from worldloom.pipeline.stored.scenes import BlockScenes
from worldloom.pipeline.work.item import combined
from worldloom.storage.log import Log
from worldloom.storage.records import Manifest, WorkRecord
from worldloom.storage.shards import ShardWriter, read_table

_INDEXES = (*INDEX_TABLES, "frame_index")


@dataclass(frozen=True, kw_only=True)
class MergeGraphs(BuildGraphs):
    """Grows the first source's index by what the others `found`."""

    def run(self, root: str) -> WorkRecord:
        scenes, writer = self.scenes.load(), ShardWriter(root, self.scenes.block, self.round)
        other_edges = read_table("edges", self.new_shards, ["source", "action", "target", "count"])
        update = grow(
            BlockIndex.read(self.index),
            read_table("node_index", self.new_shards),
            read_table("picture_index", self.new_shards),
            other_edges,
            scenes,
        )
        writer.write("frame_index", read_table("frame_index", self.index + self.new_shards))
        # The sources' edges are inherited as they are, and the nodes must be made unique again.
        inherited = pc.is_in(
            _edge_ids(self._edge_rows(update.grown, update.new_edges)), _edge_ids(other_edges)
        )
        inferred = update.new_edges.take(~inherited.to_numpy())
        return self.commit(update._replace(new_edges=inferred, repictured=True), scenes, writer)


def _edge_ids(edges: pa.Table) -> pa.ChunkedArray:
    return pc.binary_join_element_wise(edges["source"], edges["action"], edges["target"], " ")


def inherit(context: StageContext) -> Manifest:
    sources, union = context.plan.sources, Log(context.log.url)
    for source in sources:
        union.inherit(source)
    items = merge_items(sources, union, union.blocks, context.plan.environments.__getitem__)
    fields = combined(context.runner.run(items, "scenes"))
    return context.manifest(sources=[source.as_source() for source in sources], **fields)


def merge_items(
    sources: Sequence[Log], union: Log, blocks: Iterable[str], generator: Callable[[str], Generator]
) -> list[MergeGraphs]:
    """One for each of the blocks that several sources have explored. `union` inherits them all."""
    items = []
    for block in map(union.blocks.__getitem__, blocks):
        first = next((s for s in sources if s.block_shards(block.id, *_INDEXES)), union)
        first_paths = {shard.path for shard in first.block_shards(block.id, *_INDEXES, "edges")}
        joined = union.block_shards(block.id, *_INDEXES, "edges")
        if others := tuple(shard for shard in joined if shard.path not in first_paths):
            item = MergeGraphs(
                label=block.id,
                work=block.scenes,
                scenes=BlockScenes.of(union, block, generator(block.environment)),
                round=0,
                index=first.block_shards(block.id, *_INDEXES),
                new_shards=others,
                node_shards=tuple(shard.path for shard in union.shards("nodes", block.id)),
            )
            items.append(item)
    return items
