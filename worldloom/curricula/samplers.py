"""Choosing the tasks that a round plays."""

import math
from abc import abstractmethod
from typing import Annotated

import numpy as np
from pydantic import Field

from worldloom.core.errors import InputError
from worldloom.core.plugins import Plugin
from worldloom.core.settings import Count, Positive, Share
from worldloom.curricula.history import History


class TaskSampler(Plugin):
    """Chooses each round's tasks. Implement `draw`, or subclass `Scored` to give only scores."""

    @abstractmethod
    def draw(
        self, count: int, history: History, round: int, rng: np.random.Generator
    ) -> np.ndarray:
        """`count` positions among the tasks of `history`, in a random order."""


class Uniform(TaskSampler):
    """Every task has the same probability, and none repeats before all have been sampled."""

    def draw(
        self, count: int, history: History, round: int, rng: np.random.Generator
    ) -> np.ndarray:
        passes, rest = divmod(count, len(history))
        whole = [rng.permutation(len(history)) for _ in range(passes)]
        return np.concatenate([*whole, rng.choice(len(history), rest, replace=False)])


class Scored(TaskSampler):
    """Draws the tasks that have been played by their scores, and new ones evenly."""

    replay: Share | None = None
    """The share of the draws for tasks seen before, while there are new ones. By default the
    share of the tasks that has been seen."""
    uniform: Share = 0.1
    """The part of those draws that ignores the scores, so that no task is given up for good."""
    repeats: Count = 4
    """No task gets more than this many times an even share of a round's draws, rounded up."""
    smoothing: Annotated[float, Field(gt=0, le=1)] = 0.5
    """The weight of a task's newest round in its running averages."""

    @abstractmethod
    def scores(self, played: History) -> np.ndarray:
        """Each task's weight, of 0 or more."""

    def draw(
        self, count: int, history: History, round: int, rng: np.random.Generator
    ) -> np.ndarray:
        played, new = np.flatnonzero(history.last), np.flatnonzero(history.last == 0)
        most = self.repeats * math.ceil(count / len(history))
        share = len(played) / len(history) if self.replay is None else self.replay
        # Either kind makes up for what the other has no room for.
        replays = min(max(share * count, count - most * len(new)), most * len(played))
        expected = np.zeros(len(history))
        expected[new] = (count - replays) / max(len(new), 1)
        if replays:
            probabilities = self.probabilities(history.take(played), round, most / replays)
            expected[played] = replays * probabilities
        order = np.concatenate([rng.permutation(played), rng.permutation(new)])
        return _systematic(order[expected[order] > 0], expected, count, rng)

    def probabilities(self, played: History, round: int, most: float) -> np.ndarray:
        """They add up to 1, and none is above `most`."""
        scores = np.asarray(self.scores(played))
        if scores.shape != (len(played),) or not np.all(np.isfinite(scores) & (scores >= 0)):
            raise InputError(
                f"{type(self).__name__}.scores should give a finite weight of 0 or more for each "
                f"of the {len(played)} tasks, not {np.array2string(scores, threshold=6)}"
            )
        return (1 - self.uniform) * capped(scores, most) + self.uniform / len(played)


class Learnability(Scored):
    """Prefers tasks that are solved about half of the time: the score is s(1 - s)."""

    def scores(self, played: History) -> np.ndarray:
        # Half an episode of doubt, or a task's only episode would show it easy or hopeless.
        rate = (played.successes + 0.25) / (played.plays + 0.5)
        return rate * (1 - rate)


class LearningProgress(Scored):
    """Prefers tasks whose success rate is moving, up or down."""

    def scores(self, played: History) -> np.ndarray:
        moved = np.abs(_reweighted(played.fast) - _reweighted(played.slow))
        standard = (moved - moved.mean()) / (moved.std() or 1)
        is_solved = played.successes > 0
        return (1 + np.tanh(standard / 2)) / 2 * (is_solved if is_solved.any() else 1)


class Prioritised(Scored):
    """Prefers tasks whose rewards were a surprise, and those not sampled for long."""

    uniform: Share = 0.0
    """The share of the draws for tasks seen before that ignores the scores."""
    temperature: Positive = 0.1
    """A task's weight is its rank by surprise, to the power of -1 / temperature."""
    staleness: Share = 0.1
    """The part of the draws that goes by the rounds since a task was last sampled."""

    def scores(self, played: History) -> np.ndarray:
        ranks = 1 + np.searchsorted(np.sort(-played.surprise), -played.surprise)
        return ranks ** (-1 / self.temperature)

    def probabilities(self, played: History, round: int, most: float) -> np.ndarray:
        stale = capped(round - played.last, most)
        by_score = super().probabilities(played, round, most)
        return (1 - self.staleness) * by_score + self.staleness * stale


def capped(weights: np.ndarray, most: float) -> np.ndarray:
    """Chances in proportion to the weights, with what lies above `most` shared among the rest."""
    weights = np.maximum(weights / (weights.max() or 1), 1e-200)
    ranked = np.sort(weights)[::-1]
    # If the first i are at the cap, the others are multiplied by factors[i].
    factors = (1 - most * np.arange(len(ranked))) / ranked[::-1].cumsum()[::-1]
    fits = factors * ranked <= most * (1 + 1e-9)
    return np.minimum(weights * factors[np.argmax(fits)], most)


def _reweighted(rate: np.ndarray, theta: float = 0.1) -> np.ndarray:
    """Makes a step from 1% to 5% count for more than one from 51% to 55%."""
    return rate * (1 - theta) / (rate + theta * (1 - 2 * rate))


def _systematic(
    order: np.ndarray, expected: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Each task, and each stretch of `order`, comes as often as expected, rounded up or down."""
    bounds = expected[order].cumsum()
    marks = (np.arange(count) + rng.random()) * bounds[-1] / count
    return rng.permutation(order[np.searchsorted(bounds[:-1], marks, side="right")])
