"""Drawing paths from a graph, so that lengths, actions and right letters come out even."""

import functools
import itertools
import math
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Annotated, NamedTuple, TypeVar

import numpy as np
import pyarrow.compute as pc
from pydantic import Field

from worldloom.core.ranges import Range
from worldloom.core.seeds import stable_id
from worldloom.supervision.scene_data import SceneData

Traits = Sequence[Hashable]
LETTERS = "ABCD"
_BALANCED_TRIES, _TRIES = 12, 80  # walks for one path; the later ones take whatever they find

T = TypeVar("T")


class DistractorBalancer:
    """Keeps the correct option from standing out when the option cannot be chosen at random.

    A move in a dialogue is fixed by its path, and some moves are likelier than others given the
    poses and the moves so far. So each text feature of an option has a balance: how much more
    often it marked the correct option than it would at random. Distractors are chosen to bring the
    balances back to zero, where a classifier over these features has nothing to learn.
    """

    def __init__(self) -> None:
        self.offers = 0
        self._balance: Counter[Hashable] = Counter()
        self._seen: Counter[Hashable] = Counter()

    def bias(self, traits: Iterable[Hashable]) -> float:
        """How strongly an option's traits have so far pointed to the right one."""
        return sum(self._balance[trait] / math.sqrt(self._seen[trait] + 4) for trait in traits)

    def note(self, correct: Traits, wrong: Sequence[Traits]) -> None:
        self.offers += 1
        self._seen.update(itertools.chain(correct, *wrong))
        for trait in correct:
            self._balance[trait] += len(wrong)
        for traits in wrong:
            self._balance.subtract(traits)


# Proving that no shorter path exists takes five times as long for every two more actions.
PathLength = Annotated[int, Field(ge=1, le=8)]


class Lengths(Range):
    """The actions in a path. Each length gets an equal share."""

    min: PathLength = 1
    max: PathLength = 3


class Path(NamedTuple):
    source: str
    target: str
    actions: tuple[str, ...]


class SamplingState:
    """What one dataset has sampled so far from a block's scenes."""

    def __init__(self, dataset: str, earlier_samples: set[str], rng: random.Random) -> None:
        self.dataset = dataset
        self.samples = earlier_samples
        self.rng = rng
        self.lengths: Counter[int] = Counter()
        self.actions: Counter[str] = Counter()
        self.letters: Counter[int] = Counter()
        self.balancer = DistractorBalancer()

    def sample_id(self, source: str, target: str) -> str:
        """A pair of nodes makes one sample in a dataset, however it is worded or connected."""
        return stable_id(self.dataset, source, target)

    def note(self, source: str, target: str, actions: Sequence[str]) -> None:
        self.samples.add(self.sample_id(source, target))
        self.lengths[len(actions)] += 1
        self.actions.update(actions)


class PathSampler:
    """Samples paths from one scene's graph, for `GraphDataset.draw`.

    `by_length(lengths, sampler.path)` yields paths, balanced over lengths. Take any other
    randomness from `rng`, so that the dataset is reproducible.
    """

    def __init__(self, scene_data: SceneData, sampling: SamplingState) -> None:
        self.scene_data = scene_data
        self.rng = sampling.rng
        self.balancer = sampling.balancer
        self._balanced_tries = _BALANCED_TRIES
        self._sampling = sampling
        self._spares: dict[int, list[Path]] = defaultdict(list)
        self._detours: set[tuple[int, int, int]] = set()

    def is_fresh(self, source: str, target: str) -> bool:
        return self._sampling.sample_id(source, target) not in self._sampling.samples

    def avoid_predictable(self, is_unusual: Callable[[str], bool]) -> None:
        """Draw paths that are hard to foresee: through no odd state, and favouring no rare action.

        Call it before the first is drawn.
        """
        self._balanced_tries = 0
        states = self.scene_data.graph.nodes["state"].to_pylist()
        self._passable = self._passable & ~np.fromiter(map(is_unusual, states), bool, len(states))

    def by_length(self, lengths: Iterable[int], draw: Callable[[int], T | None]) -> Iterator[T]:
        """Draws of the least used length, until every length has run out."""
        remaining = list(lengths)
        while remaining:
            length = self._rarest(remaining, self._sampling.lengths)
            sample = draw(length)
            if sample is None:
                remaining.remove(length)
            else:
                yield sample

    def shuffle_options(self, correct: T, wrong: Sequence[T]) -> tuple[list[T], str]:
        """Shuffled options, and the right one's letter."""
        options = self.rng.sample(list(wrong), len(wrong))
        slot = self._rarest(range(len(LETTERS)), self._sampling.letters)
        self._sampling.letters[slot] += 1
        options.insert(slot, correct)
        return options, LETTERS[slot]

    def usable_nodes(self, count: int) -> list[str]:
        positions = self._usable
        chosen = self.rng.sample(range(len(positions)), min(count, len(positions)))
        return [self.scene_data.graph.node_at(positions[i]) for i in chosen]

    def path(self, length: int) -> Path | None:
        """A path between usable nodes that no sample has joined yet.

        Where there are distances, the environment has no shorter one. Else no end is likelier.
        """
        for attempt in range(_TRIES if self._edges else 0):
            walked = self._walk(length, balanced=attempt < self._balanced_tries)
            if walked and (path := self._proven(*walked)):
                return path
        return None

    def spare_paths(self, length: int, count: int) -> list[Path]:
        """Up to `count` fresh paths. They are kept for later draws, since each costs a search."""
        spares = [path for path in self._spares[length] if self.is_fresh(*path[:2])]
        for _ in range(count - len(spares)):
            if (path := self.path(length)) is None:
                break
            if path not in spares:
                spares.append(path)
        self._spares[length] = spares
        return list(spares)

    def discard(self, path: Path) -> None:
        self._spares[len(path.actions)].remove(path)

    def _rarest(self, choices: Iterable[T], counts: Counter[T]) -> T:
        return min(choices, key=lambda choice: (counts[choice], self.rng.random()))

    def _walk(self, length: int, balanced: bool) -> tuple[list[int], list[str]] | None:
        """Start from an edge with a rare action, and grow at either end."""
        graph, rng = self.scene_data.graph, self.rng
        counts = self._sampling.actions.copy() if balanced else Counter()
        action = self._rarest(self._edges, counts)
        edge = self._edges[action][rng.randrange(len(self._edges[action]))]
        nodes, actions = [int(graph.edges.sources[edge]), int(graph.edges.targets[edge])], [action]
        counts[action] += 1
        while len(actions) < length:
            ends = ((len(nodes), graph.exits_at(nodes[-1])), (0, graph.entries_at(nodes[0])))
            extensions = [
                (counts[action], rng.random(), side, action, node)
                for side, steps in ends
                for action, node in steps
                if self._passable[node] and node not in nodes
            ]
            if not extensions:
                return None
            *_, side, action, node = min(extensions)
            nodes.insert(side, node)
            actions.insert(side, action)
            counts[action] += balanced
        return nodes, actions

    def _proven(self, nodes: list[int], actions: list[str]) -> Path | None:
        scene_data, graph, scene = self.scene_data, self.scene_data.graph, self.scene_data.scene
        first, last = nodes[0], nodes[-1]
        pair = (first, last, len(actions))
        if not (graph.usable[first] and graph.usable[last]) or pair in self._detours:
            return None
        path = Path(graph.node_at(first), graph.node_at(last), tuple(actions))
        if not self.is_fresh(*path[:2]) or scene_data.look_the_same(*path[:2]):
            return None
        if not scene.settings.has_distances:
            return path if is_likeliest_end(scene_data, path) else None
        if scene.shortest(graph.state_at(first), graph.state_at(last), len(actions) - 1) is None:
            return path
        self._detours.add(pair)
        return None

    @functools.cached_property
    def _usable(self) -> np.ndarray:
        return np.flatnonzero(self.scene_data.graph.usable)

    @functools.cached_property
    def _passable(self) -> np.ndarray:
        return pc.is_null(self.scene_data.graph.nodes["flaw"]).to_numpy()

    @functools.cached_property
    def _edges(self) -> dict[str, np.ndarray]:
        """The rows of each action's edges that lead somewhere, and not through a flawed view."""
        graph = self.scene_data.graph
        sources, actions, targets, _ = graph.edges
        valid = self._passable[sources] & self._passable[targets] & (sources != targets)
        rows = {a: np.flatnonzero(valid & (actions == i)) for i, a in enumerate(graph.actions)}
        return {name: rows[name] for name in sorted(rows) if len(rows[name])}


def is_likeliest_end(scene_data: SceneData, path: Path) -> bool:
    ends = scene_data.ends(path.source, path.actions)
    return scene_data.probability_of(path.target, ends) >= max(ends.values()) - 1e-9
