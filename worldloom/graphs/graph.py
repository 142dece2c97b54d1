"""One scene's graph, with its neighbours and paths."""

import functools
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from worldloom.core.errors import InputError
from worldloom.core.search import shortest_actions


class Edge(NamedTuple):
    """One transition of a `Graph`: an action, between the ids of two nodes."""

    source: str
    action: str
    target: str
    count: int  # type: ignore[assignment]  # times taken; 0 if it is only inferred


class Edges(NamedTuple):
    """Parallel arrays, ordered by source. Nodes and actions are given by their positions."""

    sources: np.ndarray
    actions: np.ndarray
    targets: np.ndarray
    counts: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Edges":
        return Edges(*(column[rows] for column in self))


class Graph:
    """The states that episodes reached in one scene, and the transitions between them.

    A graph is a read-only snapshot, which Worldloom builds. `nodes` is an Arrow table with the
    columns node, state, frame and flaw. Use `state`, `neighbours` and `path` with the ids in its
    node column. The methods that end in `_at` take row numbers of `nodes` instead.
    """

    def __init__(self, nodes: pa.Table, edges: Edges, actions: list[str]) -> None:
        self.nodes = nodes  # node, state, frame, flaw
        self.edges = edges
        self.actions = actions

    def __len__(self) -> int:
        return len(self.nodes)

    def __contains__(self, node: str) -> bool:
        return node in self._positions

    def state(self, node: str) -> Any:
        """A node's state, parsed from JSON."""
        return json.loads(self.state_at(self.position(node)))

    def neighbours(self, node: str) -> list[Edge]:
        """The edges that leave a node."""
        rows = self.edges.take(self._rows_from(self.position(node)))
        return [
            Edge(node, self.actions[action], self.node_at(target), count)
            for _, action, target, count in zip(*(column.tolist() for column in rows), strict=True)
        ]

    def path(self, source: str, target: str) -> list[str] | None:
        """The fewest actions along the graph's edges, or None if no path is known.

        The environment may have a shorter path through states that no episode visited.
        """
        return self.path_at(self.position(source), self.position(target), len(self))

    def path_at(self, source: int, target: int, limit: int) -> list[str] | None:
        return shortest_actions(source, target, limit, int, self.exits_at, self.entries_at)

    def position(self, node: str) -> int:
        if node not in self._positions:
            raise InputError(f"this scene's graph has no node '{node}'")
        return self._positions[node]

    def node_at(self, position: int) -> str:
        return self._columns["node"][position].as_py()

    def state_at(self, position: int) -> str:
        return self._columns["state"][position].as_py()

    def exits_at(self, position: int) -> Iterator[tuple[str, int]]:
        rows = self._rows_from(position)
        return self._named(self.edges.actions[rows], self.edges.targets[rows])

    def counts_at(self, position: int) -> Iterator[tuple[str, int]]:
        """The action of each edge that leaves a node, and the times that it was taken."""
        rows = self._rows_from(position)
        return self._named(self.edges.actions[rows], self.edges.counts[rows])

    def entries_at(self, position: int) -> Iterator[tuple[str, int]]:
        order, starts = self._by_target
        rows = order[starts[position] : starts[position + 1]]
        return self._named(self.edges.actions[rows], self.edges.sources[rows])

    @functools.cached_property
    def _positions(self) -> dict[str, int]:
        return {node: i for i, node in enumerate(self.nodes["node"].to_pylist())}

    @functools.cached_property
    def usable(self) -> np.ndarray:
        """Which nodes may be shown in a sample. In a scene without images, all of them."""
        has_frame = pc.is_valid(self.nodes["frame"]).to_numpy()
        return pc.is_null(self.nodes["flaw"]).to_numpy() & (has_frame | ~has_frame.any())

    def metrics(self) -> dict[str, float]:
        """Sizes, and the degrees of edges leaving a node."""
        observed = int(np.count_nonzero(self.edges.counts))
        return {
            "nodes": len(self),
            "usable_nodes": int(self.usable.sum()),
            "observed_edges": observed,
            "inferred_edges": len(self.edges.counts) - observed,
            "mean_degree": len(self.edges.counts) / max(len(self), 1),
            "max_degree": int(np.diff(self._starts).max(initial=0)),
        }

    def _rows_from(self, position: int) -> slice:
        return slice(self._starts[position], self._starts[position + 1])

    def _named(self, actions: np.ndarray, values: np.ndarray) -> Iterator[tuple[str, int]]:
        return zip(map(self.actions.__getitem__, actions.tolist()), values.tolist(), strict=True)

    @functools.cached_property
    def _columns(self) -> dict[str, pa.Array]:
        return {name: self.nodes[name].combine_chunks() for name in ("node", "state")}

    @functools.cached_property
    def _starts(self) -> np.ndarray:
        return np.searchsorted(self.edges.sources, np.arange(len(self) + 1))

    @functools.cached_property
    def _by_target(self) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(self.edges.targets, kind="stable")
        return order, np.searchsorted(self.edges.targets[order], np.arange(len(self) + 1))
