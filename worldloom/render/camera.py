"""Pinhole cameras. World +Z is up; the camera's +X is right, +Y down and +Z forward.

A pose is (tx, ty, tz, rx, ry, rz) in metres and degrees, with the camera-to-world rotation
Rz(rz)·Ry(ry)·Rx(rx). A level camera that faces world +Y has the angles (-90, 0, 0).
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

Angles = tuple[float, float, float]

NEAR = 0.05  # Metres. By default, whatever is closer to the camera is cut away.


class Intrinsics(NamedTuple):
    """In pixels. The centre of pixel (row i, column j) lies at (j + 0.5, i + 0.5)."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float

    @classmethod
    def from_field_of_view(cls, width: int, height: int, degrees: float) -> "Intrinsics":
        """Square pixels and a centred principal point, given the horizontal field of view."""
        focal = width / 2 / math.tan(math.radians(degrees) / 2)
        return cls(width, height, focal, focal, width / 2, height / 2)

    @property
    def matrix(self) -> np.ndarray:
        """The 3×3 camera matrix."""
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    @property
    def fields_of_view(self) -> tuple[float, float]:
        """The horizontal and the vertical one, in degrees."""
        across, down = math.atan(self.width / 2 / self.fx), math.atan(self.height / 2 / self.fy)
        return 2 * math.degrees(across), 2 * math.degrees(down)

    def resized(self, width: int, height: int) -> "Intrinsics":
        """The same view at another resolution."""
        x, y = width / self.width, height / self.height
        return Intrinsics(width, height, self.fx * x, self.fy * y, self.cx * x, self.cy * y)


# ScanNet's colour camera squeezed into a square, as the published benchmark has it.
VIEWSUITE_INTRINSICS = Intrinsics(512, 512, 462.073, 617.312, 255.326, 259.135)


def rotation_matrix(rx: float, ry: float, rz: float) -> np.ndarray:
    sx, sy, sz = (math.sin(math.radians(angle)) for angle in (rx, ry, rz))
    cx, cy, cz = (math.cos(math.radians(angle)) for angle in (rx, ry, rz))
    return np.array(
        [
            [cz * cy, cz * sy * sx - sz * cx, cz * sy * cx + sz * sx],
            [sz * cy, sz * sy * sx + cz * cx, sz * sy * cx - cz * sx],
            [-sy, cy * sx, cy * cx],
        ]
    )


def rotation_angles(rotation: np.ndarray) -> Angles:
    """The inverse of `rotation_matrix`, with ry in [-90, 90]; at ±90 all the turn goes to rx."""
    (r00, _, _), (r10, r11, r12), (r20, r21, r22) = rotation.tolist()
    cos_ry = math.hypot(r00, r10)
    ry = math.degrees(math.atan2(-r20, cos_ry))
    if cos_ry < 1e-7:
        return math.degrees(math.atan2(-r12, r11)), ry, 0.0
    return math.degrees(math.atan2(r21, r22)), ry, math.degrees(math.atan2(r10, r00))


def pose_matrix(pose: Sequence[float]) -> np.ndarray:
    """The 4×4 camera-to-world matrix."""
    matrix = np.eye(4)
    matrix[:3, :3] = rotation_matrix(*pose[3:])
    matrix[:3, 3] = pose[:3]
    return matrix


def matrix_pose(matrix: np.ndarray) -> tuple[float, ...]:
    return (*matrix[:3, 3].tolist(), *rotation_angles(matrix[:3, :3]))


def pose_error(first: Sequence[float], second: Sequence[float]) -> tuple[float, float]:
    """The metres between two poses, and the degrees of the one rotation that joins them."""
    trace = float(np.vdot(rotation_matrix(*first[3:]), rotation_matrix(*second[3:])))
    cosine = min(1.0, max(-1.0, (trace - 1) / 2))
    return math.dist(first[:3], second[:3]), math.degrees(math.acos(cosine))
