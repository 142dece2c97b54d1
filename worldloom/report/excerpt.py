"""A connected part of a scene's graph, read without loading the rest."""

from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from worldloom.core.settings import Json
from worldloom.report.choosing import spread
from worldloom.report.scanning import positions_of, rows_at, rows_with
from worldloom.report.space import clipped
from worldloom.storage.log import Log
from worldloom.storage.records import Shard
from worldloom.storage.shards import read_rows

_MOST_EDGES = 24  # that leave one node
_NODES_PER_SEED = 25


def read_excerpt(log: Log, block: str, scene: str, visited: Sequence[str], most: int) -> list[Json]:
    """Up to `most` nodes, the most wanted first: the `visited` ones, then what lies around.

    An edge is [action, its target's place in this list or None, times taken].
    """
    node_index = log.shards("node_index", block)[-1]
    span = positions_of(node_index, "scene", [scene])
    edges = _Edges(log.shards("edge_index", block), range(span[0], span[-1] + 1))
    on_routes = positions_of(node_index, "node", visited).tolist()
    chosen = _grown(on_routes, edges, most)
    places = {position: place for place, position in enumerate(chosen)}
    nodes = dict(zip(sorted(chosen), rows_at(node_index, chosen, ["node", "state"]), strict=True))
    ids = [node["node"] for node in nodes.values()]
    # A state's own picture has the id of its node.
    frame_refs = {
        r["picture"]: r for r in rows_with(log.shards("picture_index", block), "picture", ids)
    }
    for position, node in nodes.items():
        frame_ref = frame_refs.get(node["node"], {})
        degree = len(edges.rows_from(position))
        node.update(
            frame=frame_ref.get("frame"), flaw=frame_ref.get("flaw"), degree=degree, edges=[]
        )
    for edge in edges.leaving(chosen):
        shown = [clipped(edge["action"], 200), places.get(edge["target"]), edge["count"]]
        nodes[edge["source"]]["edges"].append(shown)
    return [nodes[position] for position in chosen]


class _Edges:
    """The ends of one scene's edges. The index is ordered by source, so they are one stretch."""

    def __init__(self, shards: Sequence[Shard], nodes: range) -> None:
        self.nodes = nodes
        self._shards = shards[-1:]
        self._first_row = 0
        degrees, targets = np.zeros(len(nodes), np.int64), [np.empty(0, np.int32)]
        for shard in self._shards:
            for part in read_rows(shard, ["source", "target"]):
                sources = part["source"].to_numpy()
                start, stop = np.searchsorted(sources, [nodes.start, nodes.stop]).tolist()
                self._first_row += start
                degrees += np.bincount(sources[start:stop] - nodes.start, minlength=len(nodes))
                targets.append(part["target"].to_numpy()[start:stop].copy())
        self._starts = np.concatenate([[0], degrees.cumsum()])
        self._targets = np.concatenate(targets)

    def rows_from(self, node: int) -> range:
        here = node - self.nodes.start
        return range(self._starts[here], self._starts[here + 1])

    def neighbours(self, node: int) -> list[int]:
        return self._targets[list(self.rows_from(node)[:_MOST_EDGES])].tolist()

    def leaving(self, nodes: Sequence[int]) -> Iterator[Json]:
        rows = [self._first_row + row for n in nodes for row in self.rows_from(n)[:_MOST_EDGES]]
        for shard in self._shards:
            yield from rows_at(shard, rows)


def _grown(on_routes: list[int], edges: _Edges, most: int) -> list[int]:
    """Breadth first, from the routes and from seeds all over the scene."""
    seeds = spread(edges.nodes, most // _NODES_PER_SEED)
    chosen = dict.fromkeys([*on_routes, *seeds])
    queue, unreached = deque(chosen), iter(edges.nodes)
    while len(chosen) < min(most, len(edges.nodes)):
        for node in edges.neighbours(queue.popleft()) if queue else [next(unreached)]:
            if node not in chosen:
                chosen[node] = None
                queue.append(node)
    return list(chosen)[:most]
