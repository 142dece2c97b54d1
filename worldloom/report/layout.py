"""Places for the nodes of a graph whose scene has no map."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import shortest_path

from worldloom.core.abilities import Spot

_PASSES = 80


def lay_out(count: int, links: Sequence[tuple[int, int]]) -> list[Spot]:
    """Stress majorisation: distances on the page come close to distances in the graph."""
    if count < 2:
        return [Spot(0.5, 0.5)] * count
    ends = np.array(links, np.int32).reshape(-1, 2).T
    graph = coo_array((np.ones(len(links)), tuple(ends)), shape=(count, count)).tocsr()
    wanted = shortest_path(graph, directed=False, unweighted=True)
    connected = np.isfinite(wanted)
    wanted[~connected] = wanted[connected].max() + 1
    weights = np.divide(1, wanted**2, out=np.zeros_like(wanted), where=wanted > 0)
    points = _classical_scaling(wanted)
    for _ in range(_PASSES):
        offsets = points[:, None] - points
        goals = points + wanted * offsets / np.maximum(np.abs(offsets), 1e-9)
        points = (points + (weights * goals).sum(axis=1) / weights.sum(axis=1)) / 2
    points -= complex(points.real.min(), points.imag.min())
    points /= max(points.real.max(), points.imag.max())
    return [Spot(point.real, point.imag) for point in points.tolist()]


def _classical_scaling(distances: np.ndarray) -> np.ndarray:
    """A start that is untangled as a whole, as complex numbers."""
    squares = distances**2
    centred = squares.mean(axis=0) + squares.mean(axis=1)[:, None] - squares.mean() - squares
    values, vectors = np.linalg.eigh(centred / 2)
    y, x = (vectors[:, -2:] * np.sqrt(np.abs(values[-2:]))).T
    # Nodes with the same neighbours start at the same point, and must be nudged to part.
    return x + 1j * y + 0.1 * np.exp(1j * np.arange(len(x)))
