"""Drawing paths from a graph, so that lengths, actions and right letters come out even."""

import functools
import itertools
import math
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Annotated, TypeVar

import numpy as np
import pyarrow.compute as pc
from pydantic import Field

from worldloom.core.abilities import ORDINARY
from worldloom.core.ranges import Range
from worldloom.core.seeds import stable_id
from worldloom.supervision.evidence import Path
from worldloom.supervision.quality import is_likeliest_end, path_problem
from worldloom.supervision.scene_data import SceneData

Traits = Sequence[Hashable]
LETTERS = "ABCD"
_BALANCED_TRIES, _TRIES = 12, 80  # walks for one path; the later ones take whatever they find
_PRIOR_COUNT = 4  # of each action, so that the first few samples do not decide the weights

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


class SamplingState:
    """What one dataset has sampled so far from a block's scenes."""

    def __init__(self, dataset: str, earlier_samples: set[str], rng: random.Random) -> None:
        self.dataset = dataset
        self.samples = earlier_samples
        self.rng = rng
        self.lengths: Counter[int] = Counter()
        self.actions: Counter[str] = Counter()
        self.letters: dict[int, Counter[int]] = defaultdict(Counter)  # by the count of distractors
        self.questions: Counter[str] = Counter()
        self.balancer = DistractorBalancer()
        # For each two actions: the paths with both that were tried, and those that were fair.
        self.tried: Counter[tuple[str, str]] = Counter()
        self.fair: Counter[tuple[str, str]] = Counter()

    def sample_id(self, *identity: str) -> str:
        return stable_id(self.dataset, *identity)

    def note(self, id: str, actions: Sequence[str]) -> None:
        self.samples.add(id)
        self.lengths[len(actions)] += 1
        self.actions.update(actions)


class PathSampler:
    """Samples paths from one scene's graph, for `GraphDataset.draw`.

    `by_length(lengths, sampler.path)` yields paths, balanced over lengths. Take any other
    randomness from `rng`, so that the dataset is reproducible.
    """

    def __init__(
        self, scene_data: SceneData, sampling: SamplingState, least_overlap: float
    ) -> None:
        self.scene_data = scene_data
        self.rng = sampling.rng
        self.balancer = sampling.balancer
        self._balanced_tries = _BALANCED_TRIES
        self._sampling = sampling
        self._least_overlap = least_overlap
        self._is_answerable: dict[Path, bool] = {}

    @property
    def samples_made(self) -> int:
        """How many samples the dataset has made of the block in this pass."""
        return self._sampling.lengths.total()

    def is_fresh(self, *identity: str) -> bool:
        """Whether the dataset has no sample yet with this `GraphDataset.identity`."""
        return self._sampling.sample_id(*identity) not in self._sampling.samples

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

    def by_question(self, streams: Mapping[str, Iterator[T]]) -> Iterator[T]:
        """Items of the least used type of question, until every type has run out."""
        remaining, counts = dict(streams), self._sampling.questions
        while remaining:
            question = self._rarest(remaining, counts)
            if (sample := next(remaining[question], None)) is None:
                del remaining[question]
            else:
                counts[question] += 1
                yield sample

    def shuffle_options(self, correct: T, wrong: Sequence[T]) -> tuple[list[T], str]:
        """Shuffled options, and the right one's letter."""
        options = self.rng.sample(list(wrong), len(wrong))
        counts = self._sampling.letters[len(wrong)]
        slot = self._rarest(range(len(wrong) + 1), counts)
        counts[slot] += 1
        options.insert(slot, correct)
        return options, LETTERS[slot]

    def usable_nodes(self, count: int) -> list[str]:
        positions = self._usable
        chosen = self.rng.sample(range(len(positions)), min(count, len(positions)))
        return [self.scene_data.graph.node_at(positions[i]) for i in chosen]

    def path(self, length: int) -> Path | None:
        """A path of the graph that `is_fair`: no sample has joined its ends, and it is answerable.

        Where there are distances, the environment has no shorter one. Else no end is likelier.
        """
        for attempt in range(_TRIES if self._edges else 0):
            walked = self._walk(length, balanced=attempt < self._balanced_tries)
            if walked and (path := self._proven(*walked)):
                return path
        return None

    def starts(self) -> list[str]:
        """The usable nodes at which a sample may start."""
        scene_data = self.scene_data
        is_start = scene_data.graph.usable & (scene_data.appeals >= 1)
        return scene_data.graph.nodes["node"].filter(is_start).to_pylist()

    def action_weights(self, actions: Iterable[str], taken: Sequence[str]) -> list[float]:
        """Weights for the next action of a walk.

        They favour actions that the dataset has few of. They disfavour those that have seldom made
        a fair path together with one already taken, as with an action and its opposite.
        """
        counts, tried, fair = self._sampling.actions, self._sampling.tried, self._sampling.fair
        weights = []
        for action in actions:
            weight = 1 / (_PRIOR_COUNT + counts[action])
            for earlier in taken:
                weight *= ((fair[earlier, action] + 1) / (tried[earlier, action] + 2)) ** 2
            weights.append(weight)
        return weights

    def is_fair(self, path: Path) -> bool:
        """Whether a correct path is fresh, and makes a question that can be answered."""
        if not self.is_fresh(*path[:2]):
            return False
        if path not in self._is_answerable:
            is_answerable = path_problem(path, self.scene_data, self._least_overlap) is None
            self._is_answerable[path] = is_answerable
            pairs = list(itertools.permutations(path.actions, 2))
            self._sampling.tried.update(pairs)
            self._sampling.fair.update(pairs if is_answerable else ())
        return self._is_answerable[path]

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
        scene_data, graph = self.scene_data, self.scene_data.graph
        first, last = nodes[0], nodes[-1]
        if not (graph.usable[first] and graph.usable[last]):
            return None
        path = Path(graph.node_at(first), graph.node_at(last), tuple(actions))
        is_correct = scene_data.scene.settings.has_distances or is_likeliest_end(scene_data, path)
        return path if is_correct and self.is_fair(path) else None

    @functools.cached_property
    def _usable(self) -> np.ndarray:
        return np.flatnonzero(self.scene_data.graph.usable)

    @functools.cached_property
    def _passable(self) -> np.ndarray:
        is_sound = pc.is_null(self.scene_data.graph.nodes["flaw"]).to_numpy()
        return is_sound & (self.scene_data.appeals >= ORDINARY)

    @functools.cached_property
    def _edges(self) -> dict[str, np.ndarray]:
        """The rows of each action's edges that lead somewhere, through no flawed or odd view."""
        graph = self.scene_data.graph
        sources, actions, targets, _ = graph.edges
        valid = self._passable[sources] & self._passable[targets] & (sources != targets)
        rows = {a: np.flatnonzero(valid & (actions == i)) for i, a in enumerate(graph.actions)}
        return {name: rows[name] for name in sorted(rows) if len(rows[name])}
