"""The low relief on walls and ceilings: skirting, frames, curtains, art, beams and lights."""

from collections.abc import Iterator

from worldloom.generators.houses.boxes import FACINGS, Box, Frame, Span, collides, widened
from worldloom.generators.houses.fittings import CURTAIN_DROP, CURTAIN_WIDTH
from worldloom.generators.houses.models.parts import BRASS, FOLDS, TIMBER, shaded, wooden
from worldloom.generators.houses.solids import Solid
from worldloom.generators.houses.spec import (
    DADO_HEIGHT,
    RELIEF,
    WALL_THICKNESS,
    Art,
    FrontDoor,
    House,
    Room,
    Window,
)
from worldloom.generators.houses.surfaces import Paint

CASING = 0.07  # the width of the boards around doors and windows
SKIRTING_HEIGHT = 0.1
SKIRTING_DEPTH = 0.015
RAIL_HEIGHTS = (DADO_HEIGHT - 0.03, DADO_HEIGHT + 0.02)
RAIL_DEPTH = 0.012
GAP = 0.002  # between faces that would flicker if they lay in one plane
CORE_HEIGHT = 1.9
CORE = Paint((58, 56, 60), glows=True)


def trim_of_room(house: House, index: int) -> Iterator[Solid]:
    room, paint = house.rooms[index], Paint(house.trim)
    box = room.box(house.height)
    doorways = [door.box for door in house.doors]
    windows = [window for window in house.windows if window.room == index]
    for facing in FACINGS:
        wall = Frame(box, facing)
        holes = _set_in(wall, doorways)
        for hole in holes:
            yield from _casing(wall, hole, paint)
        for stretch in _between(wall, holes, (0.0, wall.width - SKIRTING_DEPTH), CASING):
            yield _board(wall, stretch, SKIRTING_DEPTH, (GAP, SKIRTING_HEIGHT), paint)
        holes += _set_in(wall, [window.box for window in windows])
        yield from _core(wall, holes)
        if room.dado_on(facing):
            low_holes = [hole for hole in holes if hole[2] <= DADO_HEIGHT]
            for stretch in _between(wall, low_holes, (0.0, wall.width - RAIL_DEPTH), CASING):
                yield _board(wall, stretch, RAIL_DEPTH, RAIL_HEIGHTS, paint)
    for window in windows:
        yield from _window(Frame(box, window.facing), window, paint)
    for art in house.art:
        if art.room == index:
            yield from _framed(art)
    if house.front_door and house.front_door.room == index:
        yield from _front_door(house.front_door, paint)
    yield from _ceiling(room, house.height)


def _board(wall: Frame, across: Span, depth: float, up: Span, paint: Paint) -> Solid:
    return Solid("block", wall.place(across, (GAP, depth), up), wall.facing, paint)


def _set_in(wall: Frame, holes: list[Box]) -> list[Box]:
    inside = wall.place((0.0, wall.width), (-0.05, 0.0), (0.0, wall.box[5]))
    return [hole for hole in holes if collides(hole, [inside])]


def _between(wall: Frame, holes: list[Box], span: Span, margin: float) -> Iterator[Span]:
    """The stretches of a span of wall that keep a margin from the holes."""
    start, end = span
    for left, right in sorted(wall.across(hole) for hole in holes):
        yield start, left - margin
        start = right + margin
    yield start, end


def _core(wall: Frame, holes: list[Box]) -> Iterator[Solid]:
    """A dark slab hidden in the wall, which shows the floor plan when the top is cut away."""
    half = WALL_THICKNESS / 2
    for stretch in _between(wall, holes, (-half, wall.width + 0.01), margin=0.01):
        box = wall.place(stretch, (-half, -0.01), (CORE_HEIGHT - 0.01, CORE_HEIGHT))
        yield Solid("block", box, wall.facing, CORE)


def _casing(wall: Frame, hole: Box, paint: Paint) -> Iterator[Solid]:
    """Boards that lap a little over the hole's edges, to stay out of the plane of its sides."""
    (left, right), low, high = wall.across(hole), hole[2], hole[5]
    yield _board(wall, (left - CASING, left + GAP), 0.02, (low, high - GAP), paint)
    yield _board(wall, (right - GAP, right + CASING), 0.02, (low, high - GAP), paint)
    yield _board(wall, (left - CASING, right + CASING), 0.02, (high - GAP, high + CASING), paint)


def _window(wall: Frame, window: Window, paint: Paint) -> Iterator[Solid]:
    (left, right), sill, head = wall.across(window.box), window.box[2], window.box[5]
    yield from _casing(wall, window.box, paint)
    yield _board(wall, (left - 0.09, right + 0.09), 0.026, (sill - 0.05, sill + GAP), paint)
    columns, rows = window.panes
    for column in range(1, columns):
        middle = left + (right - left) * column / columns
        bar = wall.place((middle - 0.02, middle + 0.02), (-0.09, -0.05), (sill, head))
        yield Solid("block", bar, wall.facing, paint)
    for row in range(1, rows):
        middle = sill + (head - sill) * row / rows
        bar = wall.place((left, right), (-0.085, -0.06), (middle - 0.014, middle + 0.014))
        yield Solid("block", bar, wall.facing, paint)
    if window.curtains:
        cloth, up = Paint(window.curtains, FOLDS), (sill - CURTAIN_DROP, head + 0.12)
        start, end = left - CURTAIN_WIDTH + 0.03, right + CURTAIN_WIDTH - 0.03
        yield _board(wall, (start, left + 0.03), 0.035, up, cloth)
        yield _board(wall, (right - 0.03, end), 0.035, up, cloth)
        yield _board(wall, (start - 0.03, end + 0.03), RELIEF, (up[1], up[1] + 0.03), TIMBER)


def _framed(art: Art) -> Iterator[Solid]:
    frame, low, high = Frame(art.box, art.facing), art.box[2], art.box[5]
    yield _board(frame, (0.0, frame.width), 0.025, (low, high), Paint(art.frame))
    edge = 0.035
    across, up = (edge, frame.width - edge), (low + edge, high - edge)
    canvas = frame.place(across, (0.01, 0.03), up)
    yield Solid("block", canvas, art.facing, Paint(finish=art.picture))


def _front_door(door: FrontDoor, trim: Paint) -> Iterator[Solid]:
    frame, height = Frame(door.box, door.facing), door.box[5]
    width, leaf = frame.width, wooden(door.rgb)
    yield _board(frame, (0.0, width), 0.019, (0.0, height), trim)
    yield _board(frame, (CASING, width - CASING), 0.025, (0.01, height - CASING), leaf)
    for across in ((0.19, width / 2 - 0.04), (width / 2 + 0.04, width - 0.19)):
        for up in ((0.2, 0.9), (1.1, height - 0.25)):
            yield _board(frame, across, 0.031, up, shaded(leaf, 0.8))
    yield _board(frame, (0.1, 0.24), RELIEF, (0.99, 1.03), BRASS)


def _ceiling(room: Room, height: float) -> Iterator[Solid]:
    x0, y0, x1, y1 = room.bounds
    for beam in range(room.beams):
        x = x0 + (x1 - x0) * (beam + 0.5) / room.beams
        box = (x - 0.07, y0, height - RELIEF, x + 0.07, y1, height - GAP)
        yield Solid("block", box, "west", TIMBER)
    x, y = room.lamp
    rim = widened((x, y, height - 0.025, x, y, height - GAP), 0.28)
    glass = widened((x, y, height - RELIEF, x, y, height - 0.01), 0.24)
    yield Solid("drum", rim, "north", BRASS)
    yield Solid("drum", glass, "north", Paint((255, 252, 235), glows=True))
