"""The view from above, with the ceiling cut away."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from worldloom.render.camera import Intrinsics, pose_matrix
from worldloom.render.mesh import Mesh

_FIELD_OF_VIEW = 40.0  # Degrees. Narrow, so that walls hide little of the floor.
_MARGIN = 1.04
_HIGHEST_CUT = 2.0  # Metres above the floor: below lintels and lamps, above most furniture.
_LOWEST_CEILING = 1.7  # A scene that is lower has no ceiling, and is shown whole.
_SLAB = 0.15  # Metres. Level surfaces this close in height count as one, like an uneven floor.
_THICKEST_FLOOR = 0.6


class Overhead(NamedTuple):
    pose: tuple[float, ...]
    intrinsics: Intrinsics
    near: float  # Pass it to `render`: it is what cuts the ceiling away.


def floor_height(mesh: Mesh) -> float:
    """The height of the lowest large level surface, whatever stray pieces lie below it."""
    heights, areas = _level_surfaces(mesh)
    if not len(heights):
        return float(mesh.vertices[:, 2].min())
    lowest = _lowest_slab(heights, np.abs(areas))
    # A solid floor has an underside too. People stand on the side that faces up, unless there is
    # hardly any, as in a mesh that is wound the other way.
    close = np.where(np.abs(heights - lowest) <= _THICKEST_FLOOR, areas, 0)
    upward = np.maximum(close, 0)
    return _lowest_slab(heights, upward) if upward.sum() >= np.abs(close).sum() / 4 else lowest


def overhead_camera(mesh: Mesh, size: int) -> Overhead:
    """A square view of the whole scene, with world +X to the right and +Y up."""
    low, high = (corner.tolist() for corner in mesh.bounds)
    floor = floor_height(mesh)
    cut = floor + _cut_height(high[2] - floor)
    intrinsics = Intrinsics.from_field_of_view(size, size, _FIELD_OF_VIEW)
    span = max(high[0] - low[0], high[1] - low[1], 0.1) * _MARGIN
    near = span * intrinsics.fx / size
    pose = ((low[0] + high[0]) / 2, (low[1] + high[1]) / 2, cut + near, 180.0, 0.0, 0.0)
    return Overhead(pose, intrinsics, near)


def seen_from_above(pose: Sequence[float], point: Sequence[float]) -> tuple[float, float]:
    """Where the overhead view from `pose` shows a point, in shares of its width and height."""
    _, _, fx, fy, cx, cy = Intrinsics.from_field_of_view(1, 1, _FIELD_OF_VIEW)
    x, y, z, _ = (np.linalg.inv(pose_matrix(pose)) @ (*point, 1.0)).tolist()
    return fx * x / z + cx, fy * y / z + cy


def _cut_height(tallest: float) -> float:
    """Metres above the floor: as high as shows the furniture, yet below a low ceiling."""
    return min(_HIGHEST_CUT, tallest - _SLAB) if tallest > _LOWEST_CEILING else _HIGHEST_CUT


def _lowest_slab(heights: np.ndarray, areas: np.ndarray) -> float:
    """The median height of the lowest slab with a large area, given rising heights."""
    below = np.concatenate([[0], areas.cumsum()])
    slabs = below[np.searchsorted(heights, heights + _SLAB, side="right")] - below[:-1]
    # A scan often holds less of the floor than of the ceiling, or of a bed.
    start = np.argmax((slabs >= slabs.max() / 4) & (areas > 0))
    end = np.searchsorted(heights, heights[start] + 2 * _SLAB, side="right")
    return float(heights[np.searchsorted(below[1:], (below[start] + below[end]) / 2)])


def _level_surfaces(mesh: Mesh) -> tuple[np.ndarray, np.ndarray]:
    """The heights of level triangles, rising, and their areas, negative where they face down."""
    a, b, c = (mesh.vertices.take(corner, axis=0) for corner in mesh.triangles.T)
    normals = np.cross(b - a, c - a).astype(float)
    level = np.abs(normals[:, 2]) > 0.9 * np.linalg.norm(normals, axis=1)
    heights = (a[level, 2].astype(float) + b[level, 2] + c[level, 2]) / 3
    order = np.argsort(heights, kind="stable")
    return heights[order], normals[level, 2][order] / 2
