"""Single decisions sampled from trajectories, and stacks that a network can take at once."""

import functools
import random
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from worldloom.core.abilities import Dynamics, HasFacts, Mirrors, Offsets
from worldloom.core.environment import Scene
from worldloom.training.small.features import Layout, board_of
from worldloom.training.small.trajectories import Trajectory, TrajectoryStep

_SUBPATHS = 4  # of a shortest path, in one step; more are too alike to be worth their cost


class Example(NamedTuple):
    trajectory: Trajectory
    step: TrajectoryStep
    goal: TrajectoryStep
    is_mirrored: bool

    @property
    def action(self) -> int:
        assert self.step.action is not None
        return self._as_shown(self.step.action)

    @property
    def correct_actions(self) -> list[int]:
        """Each as often as it is needed, since the order of a shortest path is partly arbitrary."""
        first = [number for at, number in self.step.first_actions if at < self.goal.done]
        return [*map(self._as_shown, first)] or [self.action]

    def offset(self) -> np.ndarray | None:
        scene, here, goal = self.trajectory.scene, self.step.state, self.goal.state
        if not (here and goal and isinstance(scene, Offsets)):
            return None
        return np.multiply(scene.offset(here, goal), scene.offset_signs if self.is_mirrored else 1)

    def things_now(self) -> np.ndarray | None:
        return self._things([(self.step.state, 1.0)]) if self.step.state else None

    def things_next(self) -> np.ndarray | None:
        """In a stochastic environment, the probability of each thing in each cell."""
        scene, state, number = self.trajectory.scene, self.step.state, self.step.action
        assert number is not None
        if not (state and isinstance(scene, Dynamics) and number < len(scene.actions)):
            return None
        return self._things(scene.outcomes(state, scene.actions[number]))

    def _as_shown(self, number: int) -> int:
        layout, scene = self.trajectory[:2]
        if not (self.is_mirrored and isinstance(scene, Mirrors)):
            return number
        return _mirrored_numbers(layout, tuple(scene.mirrored_actions))[number]

    def _things(self, states: Sequence[tuple[str, float]]) -> np.ndarray:
        layout, scene = self.trajectory[:2]
        planes = np.sum([p * _planes(layout, scene, state) for state, p in states], 0)
        return planes[..., ::-1] if self.is_mirrored else planes


def sample_examples(trajectory: Trajectory, rng: random.Random, may_mirror: bool) -> list[Example]:
    steps = [s for s in trajectory.steps if s.action is not None and s.input is not None]
    pairs = [(step, trajectory.goal) for step in steps]
    if trajectory.is_demonstrated and trajectory.goal.input is not None:
        views = [step for step in trajectory.steps if step.input is not None]
        pairs += [
            (s, view) for s in steps for view in views if s.done < view.done <= s.shortest_until
        ]
        # Sampled in proportion to their lengths, as the short ones are many and are soon learnt.
        pairs.sort(key=lambda pair: rng.expovariate(max(pair[1].done - pair[0].done, 1)))
        del pairs[_SUBPATHS:]
    is_mirrored = may_mirror and isinstance(trajectory.scene, Mirrors) and rng.random() < 0.5
    return [Example(trajectory, step, goal, is_mirrored) for step, goal in pairs]


class Stack(NamedTuple):
    examples: Sequence[Example]
    inputs: np.ndarray  # each once, since the examples of a trajectory share them
    now: list[int]
    goal: list[int] | None


class Sequences(NamedTuple):
    """Whole episodes, padded at their ends, for a network with a memory."""

    windows: np.ndarray  # (episodes, turns, features)
    previous: np.ndarray  # (episodes, turns): the action before, from 1
    places: np.ndarray  # each example's episode and turn

    @classmethod
    def of(cls, examples: Sequence[Example]) -> Self:
        episodes = [*{id(e.trajectory): e.trajectory.steps for e in examples}.values()]
        shape = len(episodes), max(map(len, episodes))
        windows = np.zeros((*shape, len(examples[0].trajectory.layout.things)), np.uint8)
        previous, places = np.zeros(shape, np.int64), dict[int, tuple[int, int]]()
        for row, steps in enumerate(episodes):
            windows[row, : len(steps)] = np.array([step.input for step in steps])
            played = [0 if step.played is None else 1 + step.played for step in steps]
            previous[row, 1 : len(steps)] = played[:-1]
            places |= {id(step): (row, turn) for turn, step in enumerate(steps)}
        return cls(windows, previous, np.array([places[id(e.step)] for e in examples]).T)


def stacks(examples: Iterable[Example]) -> Iterator[Stack]:
    alike: dict[object, list[Example]] = {}
    for example in examples:
        shape = np.shape(example.step.input)  # type: ignore[arg-type]
        key = (example.trajectory.layout, shape, example.goal.input is None)
        alike.setdefault(key, []).append(example)
    return map(_stack, alike.values())


def _stack(examples: Sequence[Example]) -> Stack:
    inputs: list[np.ndarray] = []
    places: dict[tuple[int, bool], int] = {}

    def place(step: TrajectoryStep, is_mirrored: bool) -> int:
        assert step.input is not None
        if (key := (id(step.input), is_mirrored)) not in places:
            places[key] = len(inputs)
            inputs.append(step.input[:, ::-1] if is_mirrored else step.input)
        return places[key]

    now = [place(example.step, example.is_mirrored) for example in examples]
    has_goal = examples[0].goal.input is not None
    goal = [place(example.goal, example.is_mirrored) for example in examples] if has_goal else None
    return Stack(examples, np.stack(inputs), now, goal)


@functools.cache
def _mirrored_numbers(layout: Layout, pairs: tuple[tuple[str, str], ...]) -> list[int]:
    twins = dict(pairs) | {second: first for first, second in pairs}
    return [layout.actions.index(twins.get(action, action)) for action in layout.actions]


@functools.lru_cache(maxsize=1 << 14)
def _planes(layout: Layout, scene: Scene, state: str) -> np.ndarray:
    """(things, rows, columns): 1 where a thing is."""
    board = board_of(scene)
    assert board and isinstance(scene, HasFacts)
    planes = np.zeros((len(layout.things), len(board.background), len(board.background[0])), "f")
    for thing, place in scene.facts(state):
        if not isinstance(place, str):
            planes[layout.things.index(thing), int(place[0]), int(place[1])] = 1
    return planes
