"""What the samples of one scene are made from."""

import functools
import itertools
import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from worldloom.agents.replies import ReplyStyle
from worldloom.core.abilities import Dynamics
from worldloom.core.geometry import ViewGeometry, overlap, share_seen
from worldloom.core.observations import Observation
from worldloom.core.settings import Json
from worldloom.graphs.graph import Graph
from worldloom.graphs.index import FrameRef
from worldloom.supervision.episode_reader import EpisodeReader
from worldloom.supervision.on_demand import OnDemandViews

MOST_VOID = 0.2  # the share of a view in a sample that may be empty

T = TypeVar("T")


class EpisodePath(NamedTuple):
    """A stored episode, with all that is needed to play it again."""

    episode: str
    nodes: Sequence[str]  # the start, then the node after each action
    actions: Sequence[str]
    turns: Sequence[Sequence[str]]  # the same actions, by turn; a malformed turn has none
    instance: Json
    horizon: int
    seed: int
    success: bool
    can_replay: bool = True  # an imported log may lack the instance or the seed


@dataclass(frozen=True)
class SceneData:
    """What a dataset kind can read of one scene: the scene, its graph, frames and episodes.

    It is passed to `check` and `write`. `state` and `show` give a node's state and observation.
    `node_for` gives a node for any state, also where no episode went.
    """

    scene: Dynamics  # for a kind whose `needs` leave that out, it has only what they name
    graph: Graph
    frame_refs: dict[str, FrameRef]
    horizon: int  # what an episode of this round would be allowed
    episode_paths: Callable[[], Sequence[EpisodePath]]  # the scene's episodes, read on first use
    reader: EpisodeReader  # the block's episodes in full
    on_demand: OnDemandViews
    replies: ReplyStyle | None = None  # the format that the environment's agent is asked for
    _results: dict[Hashable, Any] = field(default_factory=dict)

    def __contains__(self, node: str) -> bool:
        return node in self.graph or node in self.on_demand.states

    def node_for(self, state: str) -> str:
        """The node of any state. Its view is rendered when needed, if the run does not hold it.

        The run stores the node only if a sample shows it, or names it in its evidence. Without a
        mesh, as with imported logs, a view that the run does not hold is not usable.
        """
        node = self.scene.node(state)
        if node not in self.graph:
            self.on_demand.states.setdefault(node, state)
        elif node not in self.frame_refs:
            self.on_demand.states[node] = self.state(node)
        return node

    def state(self, node: str) -> str:
        return self.on_demand.states.get(node) or self.graph.state_at(self.graph.position(node))

    def remembered(self, key: Hashable, compute: Callable[[], T]) -> T:
        """A result that many samples of the scene need, which is computed only once."""
        if key not in self._results:
            self._results[key] = compute()
        return self._results[key]

    def episode_path(self, episode: str) -> EpisodePath | None:
        return self._by_episode.get(episode)

    def show(self, node: str) -> Observation:
        return self.scene.show(self.state(node))

    def is_usable(self, node: str) -> bool:
        if node in self.on_demand.states:
            frame_refs = self.on_demand.frame_refs(node)
            return frame_refs is not None and not any(ref.flaw for ref in frame_refs.values())
        return node in self.graph and bool(self.graph.usable[self.graph.position(node)])

    def is_clear(self, node: str, slack: float = 0.0) -> bool:
        """Usable, and with few holes. An earlier release called views with more holes usable."""
        view = self.geometry(self.state(node)) if node in self else None
        return not (view and view.void > MOST_VOID + slack) and self.is_usable(node)

    def is_typical(self, node: str) -> bool:
        """Whether a node may be the start of a sample: for a camera, upright and at eye level."""
        return self.scene.appeal(self.state(node)) >= 1

    def geometry(self, state: str) -> ViewGeometry | None:
        """A small depth map of a state's view, or None if the scene cannot give one."""
        return self.on_demand.geometry(state)

    def overlap(self, first: str, second: str) -> float | None:
        """How much of their surface the views of two states share, if depth is known."""
        one, other = self.geometry(first), self.geometry(second)
        return overlap(one, other) if one and other else None

    def overlaps(self, first: str, second: str, least: float) -> bool:
        """Whether the `overlap` of two states is at least this, or unknown."""
        one, other = self.geometry(first), self.geometry(second)
        if not (one and other):
            return True
        return share_seen(one, [other]) >= least or share_seen(other, [one]) >= least

    def ends(self, source: str, actions: Sequence[str]) -> dict[str, float]:
        """The states in which actions may end, by the environment and not by the graph."""
        return self.scene.distribution(self.state(source), actions)

    def probability_of(self, node: str, ends: Mapping[str, float]) -> float:
        """The total probability of the states in `ends` that belong to a node."""
        return sum(p for state, p in ends.items() if self.scene.node(state) == node)

    def shortest(self, source: str, target: str, limit: int) -> list[str] | None:
        return self.scene.shortest(self.state(source), self.state(target), limit)

    def is_near(self, state: str, others: Iterable[str]) -> bool:
        """Whether a state is within the tolerance of any of the others."""
        return any(self.scene.separation(state, other) <= 1 for other in others)

    def look_the_same(self, first: str, second: str) -> bool:
        frame = self._frame_ref(first)
        return first == second or (frame is not None and frame == self._frame_ref(second))

    def nearest(self, node: str, count: int) -> list[str]:
        """The first `count` nodes of `nearby`."""
        return list(itertools.islice(self.nearby(node), count))

    def nearby(self, node: str) -> Iterator[str]:
        """Usable nodes in order of how many edges, taken either way, they are from one."""
        graph, queue = self.graph, [self.graph.position(node)] if node in self.graph else []
        reached = set(queue)
        for position in queue:
            for _, neighbour in (*graph.exits_at(position), *graph.entries_at(position)):
                if neighbour not in reached:
                    reached.add(neighbour)
                    queue.append(neighbour)
                    if graph.usable[neighbour]:
                        yield graph.node_at(neighbour)

    @functools.cached_property
    def appeals(self) -> np.ndarray:
        """The `appeal` of each node of the graph."""
        states = self.graph.nodes["state"].to_pylist()
        return np.fromiter(map(self.scene.appeal, states), float, len(states))

    def _frame_ref(self, node: str) -> FrameRef | None:
        if node in self.on_demand.states:
            return (self.on_demand.frame_refs(node) or {}).get(node)
        return self.frame_refs.get(node)

    @functools.cached_property
    def _by_episode(self) -> dict[str, EpisodePath]:
        return {rollout.episode: rollout for rollout in self.episode_paths()}


# The columns that walks are made from.
PATH_COLUMNS = {
    "episodes": ["episode", "scene", "instance", "start", "horizon", "seed", "success"],
    "steps": ["episode", "actions", "via", "source", "target"],
    "instances": ["instance", "spec"],
}


def episode_paths_by_scene(
    episodes: pa.Table, steps: pa.Table, instances: pa.Table
) -> dict[str, list[EpisodePath]]:
    turns: dict[str, list[list[str]]] = defaultdict(list)
    nodes: dict[str, list[str]] = defaultdict(list)
    broken = set()  # a walk ends where an imported episode moved in a way that did not replay
    for episode, actions, via, source, target in zip(*steps.to_pydict().values(), strict=True):
        if not via and source != target:
            broken.add(episode)
        if episode not in broken:
            turns[episode].append(actions)
            nodes[episode] += via
    specs = dict(zip(*instances.to_pydict().values(), strict=True))
    instance_of = functools.cache(lambda instance: json.loads(specs.get(instance, "{}")))
    episode_paths = defaultdict(list)
    for row in episodes.to_pylist():
        if row["start"] is not None:
            episode = row["episode"]
            rollout = EpisodePath(
                episode=episode,
                nodes=[row["start"], *nodes[episode]],
                actions=[action for turn in turns[episode] for action in turn],
                turns=turns[episode],
                instance=instance_of(row["instance"]),
                horizon=row["horizon"] or len(turns[episode]),
                seed=row["seed"] or 0,
                success=bool(row["success"]),
                can_replay=row["seed"] is not None,
            )
            episode_paths[row["scene"]].append(rollout)
    return episode_paths
