"""What is remembered of each task: a few running statistics, however many episodes it has had."""

from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import numpy as np


class Outcomes(NamedTuple):
    """A round's episodes in one environment, a column each. Their order counts for nothing."""

    tasks: np.ndarray  # positions among the environment's tasks
    groups: np.ndarray
    horizons: np.ndarray
    turns: np.ndarray
    successes: np.ndarray
    rewards: np.ndarray

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(*(column[rows] for column in self))


@dataclass(frozen=True)
class History:
    """Arrays with an entry for each task. Averages move once in each round that plays the task."""

    last: np.ndarray  # the last round that played it, or 0
    plays: np.ndarray  # episodes, of which older ones count for less
    successes: np.ndarray  # counted in the same way
    fast: np.ndarray  # a running average of its success rate
    slow: np.ndarray  # a running average of `fast`
    value: np.ndarray  # a running average of its reward
    surprise: np.ndarray  # how far its last rewards lay from what was expected, on average

    @classmethod
    def blank(cls, tasks: int) -> Self:
        return cls(np.zeros(tasks, np.int32), *(np.zeros(tasks) for _ in fields(cls)[1:]))

    def __len__(self) -> int:
        return len(self.last)

    def take(self, tasks: np.ndarray) -> Self:
        return type(self)(**{name: column[tasks] for name, column in vars(self).items()})

    def record(self, round: int, outcomes: Outcomes, smoothing: float) -> None:
        # Sums of floats depend on their order, so the order is fixed first.
        outcomes = outcomes.take(np.lexsort((outcomes.rewards, outcomes.tasks)))
        tasks, task_of, plays = np.unique(outcomes.tasks, return_inverse=True, return_counts=True)
        if not len(tasks):
            return
        successes = np.bincount(task_of, outcomes.successes)
        is_new = self.last[tasks] == 0
        step = np.where(is_new, 1.0, smoothing)
        # With no critic, a task's running reward is its value; a new one's is the round's mean.
        expected = np.where(is_new, outcomes.rewards.mean(), self.value[tasks])
        errors = np.abs(outcomes.rewards - expected[task_of])
        self.surprise[tasks] = np.bincount(task_of, errors) / plays
        mean_rewards = np.bincount(task_of, outcomes.rewards) / plays
        self.value[tasks] += step * (mean_rewards - self.value[tasks])
        self.fast[tasks] += step * (successes / plays - self.fast[tasks])
        self.slow[tasks] += step * (self.fast[tasks] - self.slow[tasks])
        self.plays[tasks] = (1 - step) * self.plays[tasks] + plays
        self.successes[tasks] = (1 - step) * self.successes[tasks] + successes
        self.last[tasks] = round


class TaskPool(NamedTuple):
    """The tasks of one environment."""

    grades: np.ndarray  # each one's position among the environment's difficulties
    history: History
    lengths: np.ndarray  # of each one's solution; 0 if that is not known
