"""Estimates with 95% intervals, for outcomes that come in correlated clusters."""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from worldloom.core.seeds import seeded_numpy

_Z = 1.959964
_RESAMPLES = 2000


class Estimate(NamedTuple):
    value: float
    low: float
    high: float
    n: int


def share_of(outcomes: Sequence[bool], clusters: Sequence[Hashable]) -> Estimate:
    """Wilson's interval, widened by as much as the outcomes within a cluster agree.

    Unlike a bootstrap it keeps a width where all outcomes are equal. They then say nothing of
    their clusters, and count as independent.
    """
    share = float(np.mean(outcomes))
    return Estimate(share, *wilson(share, effective_count(outcomes, clusters)), len(outcomes))


def effective_count(outcomes: Sequence[float] | np.ndarray, clusters: Sequence[Hashable]) -> float:
    """How many independent outcomes, each from 0 to 1, would give as certain a mean."""
    count, share = len(outcomes), float(np.mean(outcomes))
    sums, sizes = _by_cluster(outcomes, clusters)
    if not 0 < share < 1 or len(sizes) == 1:
        return count
    variance = np.sum((sums - share * sizes) ** 2) / count**2 * len(sizes) / (len(sizes) - 1)
    return count / max(1.0, variance / (share * (1 - share) / count))


def wilson(share: float, count: float) -> tuple[float, float]:
    """The 95% interval of a share of independent outcomes."""
    centre = (share + _Z**2 / (2 * count)) / (1 + _Z**2 / count)
    spread = math.sqrt(share * (1 - share) / count + _Z**2 / (4 * count**2))
    margin = _Z * spread / (1 + _Z**2 / count)
    return max(0.0, centre - margin), min(1.0, centre + margin)


def mean_of(values: Sequence[float] | np.ndarray, clusters: Sequence[Hashable]) -> Estimate:
    """A percentile bootstrap that draws whole clusters, or single values if there is one."""
    sums, sizes = _by_cluster(values, clusters if len(set(clusters)) > 1 else range(len(values)))
    rng, means = seeded_numpy(0, "bootstrap"), np.empty(_RESAMPLES)
    for number in range(_RESAMPLES):
        drawn = rng.integers(len(sizes), size=len(sizes))
        means[number] = sums[drawn].sum() / sizes[drawn].sum()
    low, high = np.quantile(means, [0.025, 0.975]).tolist()
    return Estimate(float(np.mean(values)), low, high, len(values))


def mcnemar(gains: int, losses: int) -> float:
    """The exact two-sided p-value, given the pairs that only one side won."""
    from scipy.stats import binomtest  # slow to import

    return float(binomtest(gains, gains + losses).pvalue) if gains or losses else 1.0


def _by_cluster(
    values: Sequence[float] | np.ndarray, clusters: Sequence[Hashable]
) -> tuple[np.ndarray, np.ndarray]:
    numbers: dict[Hashable, int] = {}
    places = [numbers.setdefault(cluster, len(numbers)) for cluster in clusters]
    return np.bincount(places, np.asarray(values, float)), np.bincount(places)
