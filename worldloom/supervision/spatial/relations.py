"""Distances, sizes and directions of objects' boxes."""

import math
from collections.abc import Sequence

import numpy as np

from worldloom.core.geometry import NamedObject

_LOOSE_BOXES = 0.1  # the share of a distance by which turned objects may differ from their boxes


def centre(named: NamedObject) -> complex:
    """The middle of an object's box, seen from above."""
    x0, y0, _, x1, y1, _ = named.box
    return complex(x0 + x1, y0 + y1) / 2


def box_distance(first: NamedObject, second: NamedObject) -> float:
    """Metres between the closest points of two boxes."""
    return math.hypot(*(_gap(first, second, axis) for axis in range(3)))


def distance(first: NamedObject, second: NamedObject) -> float | None:
    """The `box_distance`, unless an object stands at such an angle that its box would mislead."""
    metres = box_distance(first, second)
    if first.footprint or second.footprint:
        one, other = _corners(first), _corners(second)
        across = min(_to_outline(one, other), _to_outline(other, one))
        true = math.hypot(across, _gap(first, second, 2))
        if abs(true - metres) > _LOOSE_BOXES * true:
            return None
    return metres


def size(named: NamedObject) -> tuple[float, float]:
    """The longer side of an object's floor rectangle, and its height."""
    corners = _corners(named)
    return float(np.abs(np.diff(corners[:3])).max()), named.box[5] - named.box[2]


def bearing(origin: complex, ahead: complex, other: complex) -> float:
    """Degrees to the left, from -180 to 180, at which a place lies for someone facing `ahead`."""
    relative = (other - origin) / (ahead - origin)
    return math.degrees(math.atan2(relative.imag, relative.real))


def are_apart(places: Sequence[complex], metres: float) -> bool:
    """Whether the first place is at least so far from each of the others."""
    return all(abs(place - places[0]) >= metres for place in places[1:])


def _gap(first: NamedObject, second: NamedObject, axis: int) -> float:
    a, b = first.box, second.box
    return max(a[axis] - b[axis + 3], b[axis] - a[axis + 3], 0)


def _corners(named: NamedObject) -> np.ndarray:
    x0, y0, _, x1, y1, _ = named.box
    return np.array(named.footprint or [(x0, y0), (x1, y0), (x1, y1), (x0, y1)]) @ (1, 1j)


def _to_outline(points: np.ndarray, corners: np.ndarray) -> float:
    sides, offsets = np.roll(corners, -1) - corners, points[:, None] - corners
    shares = ((offsets * sides.conj()).real / np.maximum(np.abs(sides) ** 2, 1e-12)).clip(0, 1)
    return float(np.abs(offsets - shares * sides).min())
