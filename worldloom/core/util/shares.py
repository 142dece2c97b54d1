"""Dividing a whole number fairly."""

from collections.abc import Sequence

import numpy as np


def apportion(total: int, weights: Sequence[float], offset: float = 0.5) -> list[int]:
    """Whole parts that add up to `total`, each within one of its exact share.

    `offset`, in [0, 1), moves the rounding: vary it so that the same parts do not always lose.
    """
    if not any(weights):
        return [0] * len(weights)
    sums = np.cumsum(weights, dtype=np.float64)
    bounds = np.floor(sums / sums[-1] * total + offset).astype(np.int64)
    return np.diff(np.minimum(bounds, total), prepend=0).tolist()
