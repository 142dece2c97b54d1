"""What the samples of one scene are made from."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from worldloom.core.abilities import Dynamics
from worldloom.core.observations import Observation
from worldloom.graphs.graph import Graph
from worldloom.graphs.index import Sight


class Walk(NamedTuple):
    episode: str
    nodes: Sequence[str]  # the start, then the node after each action


@dataclass(frozen=True)
class Material:
    scene: Dynamics
    graph: Graph
    sights: dict[str, Sight]
    horizon: int  # what an episode of this round would be allowed
    walks: Callable[[], Sequence[Walk]]  # the scene's episodes, read on first use

    def state(self, node: str) -> str:
        return self.graph.state_at(self.graph.position(node))

    def show(self, node: str) -> Observation:
        return self.scene.show(self.state(node))

    def is_usable(self, node: str) -> bool:
        return node in self.graph and bool(self.graph.usable[self.graph.position(node)])

    def ends(self, source: str, actions: Sequence[str]) -> dict[str, float]:
        """The states in which actions may end, by the environment and not by the graph."""
        return self.scene.distribution(self.state(source), actions)

    def shortest(self, source: str, target: str, limit: int) -> list[str] | None:
        return self.scene.shortest(self.state(source), self.state(target), limit)

    def passes_for(self, state: str, others: Sequence[str] | dict[str, float]) -> bool:
        """Whether a state is within the tolerance of any of the others."""
        return any(self.scene.separation(state, other) <= 1 for other in others)

    def look_the_same(self, first: str, second: str) -> bool:
        sight = self.sights.get(first)
        return first == second or (sight is not None and sight == self.sights.get(second))

    def nearby(self, node: str) -> Iterator[str]:
        """Usable nodes in order of how many edges, taken either way, they are from one."""
        graph, queue = self.graph, [self.graph.position(node)]
        reached = set(queue)
        for position in queue:
            for _, found in (*graph.exits_at(position), *graph.entries_at(position)):
                if found not in reached:
                    reached.add(found)
                    queue.append(found)
                    if graph.usable[found]:
                        yield graph.node_at(found)


def walks_by_scene(episodes: pa.Table, steps: pa.Table) -> dict[str, list[Walk]]:
    walks: dict[str, list[Walk]] = {}
    nodes: dict[str, list[str]] = {}
    for row in episodes.select(["episode", "scene", "start"]).to_pylist():
        if row["start"] is not None:
            nodes[row["episode"]] = [row["start"]]
            walks.setdefault(row["scene"], []).append(Walk(row["episode"], nodes[row["episode"]]))
    for episode, via in zip(steps["episode"].to_pylist(), steps["via"].to_pylist(), strict=True):
        if episode in nodes:
            nodes[episode] += via
    return walks
