"""From a file's axes and units to metres with Z up, and whether the result can be a scene."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from worldloom.core.errors import InputError

Up = Literal["x", "y", "z", "-x", "-y", "-z"]
Units = Literal["m", "cm", "mm", "in", "ft"]

METRES: dict[Units, float] = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254, "ft": 0.3048}

# Rotations, never reflections, so that winding is kept. The last row is the up direction.
_TO_Z_UP: dict[Up, list[list[int]]] = {
    "x": [[0, 0, -1], [0, 1, 0], [1, 0, 0]],
    "y": [[1, 0, 0], [0, 0, -1], [0, 1, 0]],
    "z": [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
    "-x": [[0, 0, 1], [0, 1, 0], [-1, 0, 0]],
    "-y": [[1, 0, 0], [0, 0, 1], [0, -1, 0]],
    "-z": [[1, 0, 0], [0, -1, 0], [0, 0, -1]],
}

# In metres.
_SHORTEST_SCENE = 0.5
_WIDEST_SCENE = 1000.0
_THICKEST_UNDECLARED_SCENE = 80.0  # a room in centimetres or inches is more than this every way
_STOREY = (2.0, 4.5)
_FAR_FROM_ORIGIN = 10_000.0  # beyond this, float32 no longer resolves a millimetre


@dataclass(frozen=True)
class Placement:
    """What the user declared about a file. What was left undeclared is checked more strictly."""

    up: Up | None
    units: Units | None
    usual_up: Up = "z"

    @property
    def rotation(self) -> np.ndarray:
        return np.array(_TO_Z_UP[self.up or self.usual_up], dtype=np.float64)

    @property
    def scale(self) -> float:
        return METRES[self.units or "m"]

    def apply(self, points: np.ndarray) -> np.ndarray:
        return points @ (self.rotation.T * self.scale)

    def check_size(self, name: str, placed: np.ndarray) -> None:
        low, high = _bulk_bounds(placed)
        size = high - low
        if _is_plausible(size, declared=self.units is not None):
            return
        fitting = [
            units
            for units, metres in METRES.items()
            if units != self.units and _is_plausible(size / self.scale * metres, declared=True)
        ]
        # The units that bring it nearest to the size of a room come first.
        fitting.sort(key=lambda units: abs(np.log(size.max() / self.scale * METRES[units] / 6)))
        remedy = "export it again at its true scale"
        if fitting:
            best = fitting[0]
            remedy = f"`units: {best}` would make it {_words(size / self.scale * METRES[best])}"
        if "m" in fitting[1:] and self.units is None:
            remedy += ", or declare `units: m` if the size is right"
        raise InputError(
            f"{name}: read in {self.units or 'm'}, it measures {_words(size)}, which is too "
            f"{'small' if size.max() < _SHORTEST_SCENE else 'large'} for a scene; {remedy}"
        )

    def check_upright(self, name: str, placed: np.ndarray, triangles: np.ndarray) -> None:
        """Towers and shafts exist, so a declared axis is always believed."""
        if self.up is not None or (true_up := _up_if_toppled(placed, triangles)) is None:
            return
        in_file = (true_up @ self.rotation).tolist()
        suggestion = next(up for up, rows in _TO_Z_UP.items() if rows[2] == in_file)
        raise InputError(
            f"{name}: with {self.usual_up} up, it looks like a furnished storey on its side; "
            f"declare `up: {suggestion}`, or `up: {self.usual_up}` if it does stand that way"
        )

    def check_cameras_upright(self, name: str, rotations: np.ndarray) -> None:
        """A hand-held camera pans about the up axis. `rotations` have OpenCV's camera axes."""
        _, down, forward = rotations.mean(axis=0).T
        suggestion = min(_TO_Z_UP, key=lambda up: _TO_Z_UP[up][2] @ down)
        is_evident = np.abs(down).max() > 0.8 and np.linalg.norm(forward) < 0.9
        if self.up is None and is_evident and suggestion != self.usual_up:
            raise InputError(
                f"{name}: its camera was held with {suggestion} up, not {self.usual_up}; "
                f"declare `up: {suggestion}`, or `up: {self.usual_up}` if it was not held upright"
            )


def levelled(poses: np.ndarray) -> np.ndarray:
    """Camera-to-world matrices in a world whose Z is up, for a world that has no up axis.

    People tilt a camera far more than they roll it, so up is square to the cameras' X axes.
    """
    right, down = poses[:, :3, 0], poses[:, :3, 1]
    # The small term decides by the mean of the cameras' own up, if they never pan.
    up = np.linalg.solve(right.T @ right / len(poses) + 0.01 * np.eye(3), -down.mean(axis=0))
    z = up / np.linalg.norm(up)
    y = np.cross(z, max(right, key=lambda axis: round(1 - abs(axis @ z), 1)))
    y /= np.linalg.norm(y)
    turn = np.eye(4)
    turn[:3, :3] = np.cross(y, z), y, z
    return turn @ poses


def survey_offset(placed: np.ndarray) -> np.ndarray:
    """What to subtract from map coordinates, in whole kilometres; zero for any other scene."""
    centre = np.mean(_bulk_bounds(placed), axis=0)
    return np.where(np.abs(centre) > _FAR_FROM_ORIGIN, np.round(centre, -3), 0.0)


def _bulk_bounds(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Bounds that a few stray points or a sky box do not stretch."""
    low, high = np.percentile(_sample(points), [1, 99], axis=0, method="nearest")
    return low, high


def _sample(rows: np.ndarray) -> np.ndarray:
    return rows[:: len(rows) // 200_000 + 1]


def _is_plausible(size: np.ndarray, declared: bool) -> bool:
    thickness, width, length = np.sort(size)
    if not declared and thickness > _THICKEST_UNDECLARED_SCENE:
        return False
    return bool(length >= _SHORTEST_SCENE and width <= _WIDEST_SCENE)


def _words(size: np.ndarray) -> str:
    return " × ".join(f"{float(f'{side:.3g}'):,g}" for side in size) + " m"


def _up_if_toppled(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray | None:
    """The true up direction, where all the signs agree: the scene is one storey thick sideways,
    taller than a storey and closed on top, and its contents cling to one side, not the bottom."""
    low, high = _bulk_bounds(vertices)
    size = high - low
    axis = int(np.argmin(size))
    if not _STOREY[0] <= size[axis] <= _STOREY[1] or size[2] < max(_STOREY[1], 1.5 * size[axis]):
        return None
    sample = _sample(triangles)
    a, b, c = vertices[sample.T]
    areas = np.linalg.norm(np.cross(b - a, c - a), axis=1) / 2 * len(triangles) / len(sample)
    places = ((a + b + c) / 3 - low) / size
    is_closed = areas[places[:, 2] > 0.97].sum() > 0.5 * size[0] * size[1]
    indoors = ((places > 0.08) & (places < 0.92)).all(axis=1)
    if not is_closed or areas[indoors].sum() <= 0.05 * areas.sum():
        return None
    # Along each axis: 1 if all the contents are in its lower half, −1 if all are in its upper.
    lean = 2 * np.average(places[indoors] < 0.5, axis=0, weights=areas[indoors]) - 1
    if abs(lean[axis]) < 0.3 or lean[2] > 0.5:
        return None
    return np.eye(3)[axis] * np.sign(lean[axis])
