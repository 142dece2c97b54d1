"""Drawing from the episodes of all rounds so far: recent ones first, and every source in turn."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from worldloom.core.settings import Count, Settings, Share


class Replay(Settings):
    """Which episodes are taken when there are more than a round has room for."""

    recency: Share = 0.5
    """The part of the weight that grows with an episode's round. Sources share the rest equally."""
    balance: Literal["environment", "scene", "instance", "policy"] = "environment"
    """What counts as a source."""
    rounds: Count | None = None
    """How many of the latest rounds are sampled from. By default all."""

    def weights(self, rounds: Sequence[int], sources: Sequence[str]) -> np.ndarray:
        """Each episode's probability of being sampled first.

        Recency is an episode's rank by round, and those of one round share their mean rank. So the
        order in which episodes are listed counts for nothing.
        """
        _, round_of, by_round = np.unique(rounds, return_inverse=True, return_counts=True)
        ranks = (by_round.cumsum() - (by_round - 1) / 2)[round_of]
        _, source_of, by_source = np.unique(sources, return_inverse=True, return_counts=True)
        balanced = 1 / (len(by_source) * by_source[source_of])
        return self.recency * ranks / ranks.sum() + (1 - self.recency) * balanced

    def draw(
        self, rounds: Sequence[int], sources: Sequence[str], count: int, rng: np.random.Generator
    ) -> np.ndarray:
        """The positions of `count` episodes, or of all if there are no more, with none twice."""
        if len(rounds) <= count:
            return np.arange(len(rounds))
        # A race of exponential clocks gives the same as drawing one by one.
        times = rng.exponential(size=len(rounds)) / self.weights(rounds, sources)
        return np.sort(np.argsort(times, kind="stable")[:count])
