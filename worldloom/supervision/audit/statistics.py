"""Telling whether a baseline is clearly better than chance."""

from collections.abc import Hashable, Sequence

import numpy as np

from worldloom.core.util.intervals import Estimate, effective_count, wilson

# Each question helps to answer those that help to answer it. That can double the variance of a
# cross-validated score, compared with one of independent trials.
_CROSS_VALIDATION = 2


def compare_with_chance(
    scores: np.ndarray, chance: float, clusters: Sequence[Hashable], is_learned: bool
) -> tuple[Estimate, float]:
    """The mean score with its 95% interval, and the one-sided binomial p-value against chance.

    Scores between 0 and 1 vary less than right and wrong answers do, so both err on the safe side.
    """
    from scipy.special import betainc  # slow to import

    mean = float(scores.mean())
    trials = effective_count(scores, clusters) / (_CROSS_VALIDATION if is_learned else 1)
    p_value = betainc(mean * trials, (1 - mean) * trials + 1, chance) if mean else 1.0
    return Estimate(mean, *wilson(mean, trials), len(scores)), float(p_value)
