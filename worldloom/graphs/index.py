"""All that is known of a block's scenes after some round, in a form that is quick to load."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from worldloom.graphs.graph import Edges, Graph
from worldloom.storage.records import Shard
from worldloom.storage.shards import ShardWriter, read_table

INDEX_TABLES = ("node_index", "edge_index", "picture_index")


class FrameRef(NamedTuple):
    frame: str
    flaw: str | None


class BlockIndex:
    """Nodes and images are grouped by scene, so each scene's are one slice."""

    def __init__(
        self, nodes: pa.Table, edges: Edges, actions: list[str], pictures: pa.Table
    ) -> None:
        seen = pictures.select(["frame", "flaw"]).take(
            pc.index_in(nodes["node"], pictures["picture"])
        )
        self.nodes = nodes.append_column("frame", seen["frame"]).append_column("flaw", seen["flaw"])
        self.edges = edges
        self.actions = actions
        self.pictures = pictures

    @classmethod
    def read(cls, shards: Sequence[Shard]) -> "BlockIndex":
        nodes, edges, pictures = (read_table(table, shards) for table in INDEX_TABLES)
        actions = pc.dictionary_encode(edges["action"].combine_chunks())
        columns = (edges["source"], actions.indices, edges["target"], edges["count"])
        arrays = Edges(*(column.to_numpy() for column in columns))
        return cls(nodes, arrays, actions.dictionary.to_pylist(), pictures)

    def write(self, writer: ShardWriter) -> None:
        sources, actions, targets, counts = self.edges
        named = pa.DictionaryArray.from_arrays(actions, pa.array(self.actions, pa.string()))
        edges = {"source": sources, "action": named, "target": targets, "count": counts}
        writer.write("node_index", self.nodes)
        writer.write("edge_index", pa.table(edges))
        writer.write("picture_index", self.pictures)

    @functools.cached_property
    def spans(self) -> dict[str, slice]:
        """The rows of each scene's nodes."""
        return scene_spans(self.nodes)

    def graph(self, scene: str) -> Graph:
        span = self.spans.get(scene, slice(0, 0))
        bounds = np.array([span.start, span.stop], self.edges.sources.dtype)
        edges = self.edges.take(slice(*np.searchsorted(self.edges.sources, bounds)))
        edges = edges._replace(
            sources=edges.sources - span.start, targets=edges.targets - span.start
        )
        return Graph(self.nodes[span], edges, self.actions)

    def frame_refs(self, scene: str) -> dict[str, FrameRef]:
        """The frames of the images that were rendered in a scene, by image id."""
        if scene not in self._picture_spans:
            return {}
        columns = self.pictures[self._picture_spans[scene]].to_pydict()
        return dict(
            zip(columns["picture"], map(FrameRef, columns["frame"], columns["flaw"]), strict=True)
        )

    @functools.cached_property
    def _picture_spans(self) -> dict[str, slice]:
        return scene_spans(self.pictures)


def scene_spans(rows: pa.Table) -> dict[str, slice]:
    runs = pc.run_end_encode(rows["scene"].combine_chunks())
    ends = runs.run_ends.to_pylist()
    return dict(zip(runs.values.to_pylist(), map(slice, [0, *ends], ends), strict=False))
