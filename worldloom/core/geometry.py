"""What a camera saw, for rendered views and photographs alike, and how much two views share."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

MEASURED_WIDTH = 64  # pixels; enough to measure a share of a view to about 1%
_NEAREST = 0.05  # metres; a camera shows nothing closer


class ViewGeometry(NamedTuple):
    """What `Viewpoints.geometry` returns: a view's camera and, if known, its depth and objects.

    The camera's +X is right, +Y down and +Z forward. The centre of pixel (row i, column j) lies at
    (j + 0.5, i + 0.5).
    """

    camera_to_world: np.ndarray  # (4, 4)
    intrinsics: np.ndarray  # (3, 3), in pixels
    width: int
    height: int
    depth: np.ndarray | None = None  # (height, width): along the camera's Z; 0 where it is empty
    objects: np.ndarray | None = None  # (height, width): object ids; -1 where it is empty

    @property
    def void(self) -> float:
        """The share of pixels that show no surface. Needs depth."""
        assert self.depth is not None
        return 1 - np.count_nonzero(self.depth) / self.depth.size

    def points(self) -> np.ndarray:
        """The (N, 3) world positions of the pixels that show a surface. Needs depth."""
        assert self.depth is not None
        rows, columns = np.nonzero(self.depth)
        pixels = np.stack([columns + 0.5, rows + 0.5, np.ones(len(rows))])
        local = np.linalg.inv(self.intrinsics) @ pixels * self.depth[rows, columns]
        return (self.camera_to_world[:3, :3] @ local).T + self.camera_to_world[:3, 3]

    def shows(self, points: np.ndarray) -> np.ndarray:
        """Which of (N, 3) world points lie on the surfaces in this view. Needs depth."""
        assert self.depth is not None
        local = (points - self.camera_to_world[:3, 3]) @ self.camera_to_world[:3, :3]
        u, v, z = self.intrinsics @ local.T
        u, v = np.floor((u, v) / np.maximum(z, 1e-6))
        shown = (u >= 0) & (u < self.width) & (v >= 0) & (v < self.height) & (z > _NEAREST)
        depth = self.depth[v[shown].astype(int), u[shown].astype(int)]
        # The allowance covers the depth that a slanting surface gains within one pixel.
        shown[shown] = np.abs(depth - z[shown]) < 0.03 + 0.02 * z[shown]
        return shown


def share_seen(view: ViewGeometry, others: Iterable[ViewGeometry]) -> float:
    """The share of a view's pixels whose surface at least one of the others shows."""
    points = view.points()
    seen = np.zeros(len(points), bool)
    for other in others:
        seen |= other.shows(points)
    return float(seen.sum() / (view.width * view.height))


def overlap(first: ViewGeometry, second: ViewGeometry) -> float:
    """The larger share of either view's pixels whose surface the other view shows."""
    return max(share_seen(first, [second]), share_seen(second, [first]))
