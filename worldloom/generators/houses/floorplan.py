"""Rooms and the doorways between them, on a 10 cm grid."""

import random
from typing import NamedTuple

from worldloom.generators.houses.boxes import (
    FACINGS,
    TOUCHING,
    Box,
    Frame,
    Span,
    collides,
    enclosing,
    to_millimetres,
    widened,
)
from worldloom.generators.houses.spec import WALL_THICKNESS, Door

# The range of each side, before the house's own scale.
ROOM_SIDES: dict[str, Span] = {
    "living room": (4.0, 5.6),
    "bedroom": (3.5, 4.8),
    "kitchen": (3.5, 4.8),
    "dining room": (3.9, 5.0),
    "study": (3.0, 4.4),
    "bathroom": (2.5, 3.2),
}
LARGEST_SCALE = 1.6
DOOR_HEIGHT = 2.1
DOOR_INSET = 0.3  # the least wall between a doorway and a corner
PLACING_ATTEMPTS = 6


class Floorplan(NamedTuple):
    kinds: list[str]
    rooms: list[Box]
    doors: list[Door]


def on_grid(rng: random.Random, low: float, high: float) -> float:
    """A multiple of 10 cm. Walls and openings that line up need fewer triangles."""
    return rng.randint(round(low * 10), round(high * 10)) / 10


def draw_floorplan(rng: random.Random, count: int, height: float) -> Floorplan:
    scale = 1 + (LARGEST_SCALE - 1) * rng.random() ** 2
    kinds = _draw_kinds(rng, count)
    sizes = [
        (on_grid(rng, low * scale, high * scale), on_grid(rng, low * scale, high * scale))
        for low, high in (ROOM_SIDES[kind] for kind in kinds)
    ]
    rooms: list[Box] = [(0.0, 0.0, 0.0, *sizes[0], height)]
    doors: list[Door] = []
    for size in sizes[1:]:
        rooms.append(_draw_extension(rng, rooms, size))
        doors += _draw_doors_to_last(rng, rooms)
    return Floorplan(kinds, rooms, doors)


def _draw_kinds(rng: random.Random, count: int) -> list[str]:
    """No kind repeats until all are used, and a bathroom is never the first or second room."""
    kinds = rng.sample([kind for kind in ROOM_SIDES if kind != "bathroom"], 2)
    if count > 1 and "living room" not in kinds and rng.random() < 0.6:
        kinds[0] = "living room"
    others = [kind for kind in ROOM_SIDES if kind not in kinds]
    rng.shuffle(others)
    return [*kinds, *others, *["bedroom"] * count][:count]


def _draw_extension(rng: random.Random, rooms: list[Box], size: Span) -> Box:
    """A room against an existing one: of a few tries, that which keeps the house most compact."""
    # Nothing lies beyond the easternmost wall, so this try always fits.
    walls = [Frame(max(rooms, key=lambda room: room[3]), "west")]
    walls += [Frame(rng.choice(rooms), rng.choice(FACINGS)) for _ in range(PLACING_ATTEMPTS)]
    width, depth = size
    fitting = []
    for wall in walls:
        left = rng.choice((0.0, wall.width - width))
        behind = (-WALL_THICKNESS - depth, -WALL_THICKNESS)
        room = to_millimetres(wall.place((left, left + width), behind, (0.0, wall.box[5])))
        if not collides(widened(room, WALL_THICKNESS), rooms):
            fitting.append(room)
    return min(fitting, key=lambda room: _half_perimeter(enclosing([room, *rooms])))


def _half_perimeter(box: Box) -> float:
    return box[3] - box[0] + box[4] - box[1]


def _draw_doors_to_last(rng: random.Random, rooms: list[Box]) -> list[Door]:
    """One doorway from the last room to a neighbour, and sometimes more, which make loops."""
    last = len(rooms) - 1
    shared = [
        (other, facing, span)
        for other in range(last)
        for facing in FACINGS
        if (span := _shared_stretch(Frame(rooms[last], facing), rooms[other]))
    ]
    rng.shuffle(shared)
    return [
        _draw_door(rng, Frame(rooms[last], facing), span, (other, last))
        for index, (other, facing, span) in enumerate(shared)
        if index == 0 or rng.random() < 0.4
    ]


def _shared_stretch(wall: Frame, other: Box) -> Span | None:
    """Where a doorway may be cut from the wall to the other room, if anywhere."""
    behind = wall.place((0.0, wall.width), (-WALL_THICKNESS - 0.05, 0.0), (0.0, DOOR_HEIGHT))
    if not collides(behind, [other]):
        return None
    left, right = wall.across(other)
    left, right = max(left, 0.0) + DOOR_INSET, min(right, wall.width) - DOOR_INSET
    return (left, right) if right - left > 1.2 - TOUCHING else None


def _draw_door(rng: random.Random, wall: Frame, span: Span, rooms: tuple[int, int]) -> Door:
    is_wide = span[1] - span[0] > 3.2 and rng.random() < 0.4
    width = on_grid(rng, 1.4, 2.0) if is_wide else on_grid(rng, 0.9, 1.2)
    left = on_grid(rng, span[0], span[1] - width)
    hole = wall.place((left, left + width), (-WALL_THICKNESS, 0.0), (0.0, DOOR_HEIGHT))
    return Door(rooms=rooms, box=to_millimetres(hole), facing=wall.facing)
