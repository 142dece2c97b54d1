"""Where a person can walk in a mesh."""

import math

import numpy as np

from worldloom.core.seeds import seeded_numpy
from worldloom.render.mesh import Mesh

# In metres.
_CELL = 0.05
_BODY_RADIUS = 0.2
_STEP_OVER, _HEADROOM = 0.15, 1.8  # what lies between these heights is in the way
_FLOOR_GAP = 0.5  # scans have holes, so a place this near to some floor has a floor

_MOST_CELLS = 2000  # along a side; a larger scene gets larger cells
_MOST_POINTS = 2_000_000


class FloorPlan:
    """A grid of the distance to the nearest obstacle, seen from above."""

    def __init__(self, mesh: Mesh, floor: float) -> None:
        from scipy.ndimage import distance_transform_edt  # slow to import

        low, high = (corner[:2].astype(float) for corner in mesh.bounds)
        self._cell = max(_CELL, (high - low).max() / _MOST_CELLS)
        self._origin = (low - self._cell).tolist()
        shape = ((high - low) / self._cell).astype(int) + 3
        points = _surface_points(mesh, floor - _STEP_OVER, floor + _HEADROOM, self._cell)
        cells, heights = (
            ((points[:, :2] - self._origin) / self._cell).astype(int),
            points[:, 2] - floor,
        )

        def distance_to(chosen: np.ndarray, *, edge: bool) -> np.ndarray:
            is_empty = np.pad(np.ones(shape - 2, bool), 1, constant_values=not edge)
            is_empty[tuple(cells[chosen].T)] = False
            return distance_transform_edt(is_empty) * self._cell

        self._clearance = distance_to((heights > _STEP_OVER) & (heights < _HEADROOM), edge=True)
        self._clearance[distance_to(np.abs(heights) <= _STEP_OVER, edge=False) > _FLOOR_GAP] = 0

    def is_free(self, x: float, y: float) -> bool:
        """Whether a person can stand here."""
        i = math.floor((x - self._origin[0]) / self._cell)
        j = math.floor((y - self._origin[1]) / self._cell)
        rows, columns = self._clearance.shape
        return 0 <= i < rows and 0 <= j < columns and self._clearance[i, j] >= _BODY_RADIUS

    def is_passable(self, start: tuple[float, ...], end: tuple[float, ...]) -> bool:
        """Whether a person can walk in a straight line between two positions."""
        (x0, y0, *_), (x1, y1, *_) = start, end
        steps = max(1, math.ceil(math.hypot(x1 - x0, y1 - y0) / (2 * self._cell)))
        shares = (step / steps for step in range(steps, -1, -1))
        return all(self.is_free(x0 + share * (x1 - x0), y0 + share * (y1 - y0)) for share in shares)


def _surface_points(mesh: Mesh, lowest: float, highest: float, spacing: float) -> np.ndarray:
    """Points on the triangles that reach between two heights: the same ones every time."""
    heights = mesh.vertices[:, 2][mesh.triangles]
    reaching = mesh.triangles[(heights.max(axis=1) > lowest) & (heights.min(axis=1) < highest)]
    a, b, c = mesh.vertices[reaching.T]
    # A sliver, such as a table's leg, needs points along its length.
    longest = np.linalg.norm([b - a, c - a], axis=2).max(axis=0, initial=0)
    wanted = (
        np.linalg.norm(np.cross(b - a, c - a), axis=1) / (8 * spacing**2) + longest / spacing / 2
    )
    counts = np.ceil(wanted * min(1, _MOST_POINTS / max(1, wanted.sum()))).astype(int)
    which = np.repeat(np.arange(len(counts)), counts)
    low, high = np.sort(seeded_numpy("floor plan").random((2, len(which), 1), np.float32), axis=0)
    return low * a[which] + (high - low) * b[which] + (1 - high) * c[which]
