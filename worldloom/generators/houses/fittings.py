"""Finds places on a room's walls and floor for the front door, windows, art and rugs."""

from worldloom.generators.houses.boxes import Box, Frame, collides, to_millimetres, widened
from worldloom.generators.houses.catalogue import ANY, PAINTED
from worldloom.generators.houses.floorplan import DOOR_HEIGHT, on_grid
from worldloom.generators.houses.furnishing import WALKWAY, Furnisher
from worldloom.generators.houses.palette import RUG_DESIGNS, draw_picture, draw_shade
from worldloom.generators.houses.spec import (
    DADO_HEIGHT,
    RELIEF,
    WALL_THICKNESS,
    Art,
    Finish,
    FrontDoor,
    Rug,
    Window,
)

CURTAIN_WIDTH = 0.3
CURTAIN_DROP = 0.08  # below the sill
RUG_THICKNESS = 0.012
RUG_SATURATION = (0.15, 0.55)
FRAME_COLOURS = ("black", "white", "brown", "beige", "yellow")


def _is_outer(wall: Frame, left: float, right: float, rooms: list[Box]) -> bool:
    return not collides(wall.place((left, right), (-1.0, 0.0), (0.0, 1.0)), rooms)


def draw_front_door(room: Furnisher, rooms: list[Box]) -> FrontDoor | None:
    rng, width = room.rng, 1.0
    for wall in rng.sample(room.walls, 4) * 2:
        left = rng.uniform(0.2, wall.width - width - 0.2)
        across, up = (left, left + width), (0.0, DOOR_HEIGHT)
        landing = wall.place((left - 0.05, left + width + 0.05), (0.0, WALKWAY), up)
        if _is_outer(wall, *across, rooms) and not collides(landing, room.taken + room.landings):
            room.landings.append(landing)
            box = to_millimetres(wall.place(across, (0.0, RELIEF), up))
            rgb = draw_shade(rng, rng.choice(PAINTED))
            return FrontDoor(room=room.index, box=box, facing=wall.facing, rgb=rgb)
    return None


def draw_windows(room: Furnisher, rooms: list[Box], outdoors: Finish) -> list[Window]:
    """Windows of one style, in outer walls where no tall furniture stands."""
    rng = room.rng
    sill, head = rng.choice((0.6, DADO_HEIGHT, DADO_HEIGHT)), DOOR_HEIGHT
    curtains = draw_shade(rng, rng.choice(ANY)) if rng.random() < 0.6 else None
    wanted = rng.randint(1, 2) + int((room.walls[0].width + room.walls[0].depth) / 10)
    rows = rng.randint(1, 3)
    windows: list[Window] = []
    for attempt, wall in enumerate(rng.sample(room.walls, 4) * 5):
        if attempt >= 8 and not windows:
            sill = DADO_HEIGHT + 0.2  # clears most furniture
        width = on_grid(rng, 0.7, min(2.2, wall.width / 2.5))
        left = on_grid(rng, 0.4, wall.width - width - 0.4)
        around = (left - CURTAIN_WIDTH, left + width + CURTAIN_WIDTH)
        daylight = wall.place(around, (0.0, 0.4), (sill - CURTAIN_DROP, room.box[5]))
        if not _is_outer(wall, *around, rooms) or collides(daylight, room.taken + room.landings):
            continue
        room.taken.append(daylight)
        recess = wall.place((left, left + width), (-WALL_THICKNESS / 2, 0.0), (sill, head))
        window = Window(
            room=room.index,
            box=to_millimetres(recess),
            facing=wall.facing,
            view=Finish(
                pattern=outdoors.pattern, colours=outdoors.colours, seed=rng.getrandbits(16)
            ),
            panes=(max(1, round(width / 0.6)), rows),
            curtains=curtains,
        )
        windows.append(window)
        if len(windows) == wanted:
            break
    return windows


def draw_art(room: Furnisher) -> list[Art]:
    """Walk along each wall and hang pictures in the gaps, so that few views are of bare wall."""
    rng = room.rng
    blocked = room.taken + [widened(landing, -0.02) for landing in room.landings]
    spacing = rng.uniform(0.6, 1.6)
    art = []
    for wall in room.walls:
        left = rng.uniform(0.2, 0.7)
        while left < wall.width - 0.6:
            width = min(rng.uniform(0.45, 1.3), wall.width - 0.15 - left)
            height = min(1.0, width * rng.uniform(0.6, 1.4))
            low = max(DADO_HEIGHT + 0.08, rng.uniform(1.45, 1.75) - height / 2)
            across, up = (left, left + width), (low, low + height)
            if collides(wall.place((left - 0.06, across[1] + 0.06), (0.0, 0.2), up), blocked):
                left += 0.3
                continue
            piece = Art(
                room=room.index,
                box=to_millimetres(wall.place(across, (0.0, RELIEF), up)),
                facing=wall.facing,
                picture=draw_picture(rng),
                frame=draw_shade(rng, rng.choice(FRAME_COLOURS)),
            )
            art.append(piece)
            left += width + spacing * rng.uniform(0.3, 1.4)
    return art


def draw_rugs(room: Furnisher) -> list[Rug]:
    """Perhaps one rug under the largest arrangement, and one more where the floor is open."""
    rng, wall = room.rng, room.walls[0]
    spots = []
    if room.groups and rng.random() < 0.6:
        largest = max(room.groups, key=lambda box: min(box[3] - box[0], box[4] - box[1]))
        if min(largest[3] - largest[0], largest[4] - largest[1]) > 1.4:
            spots.append(widened(largest, 0.3))
    for _ in range(6):
        width, depth = rng.uniform(0.25, 0.45) * wall.width, rng.uniform(0.25, 0.45) * wall.depth
        left = rng.uniform(0.4, wall.width - width - 0.4)
        back = rng.uniform(0.4, wall.depth - depth - 0.4)
        spot = wall.place((left, left + width), (back, back + depth), (0.0, 0.1))
        if not collides(spot, spots + room.taken):
            spots.append(spot)
            break
    x0, y0, _, x1, y1, _ = widened(room.box, -0.2)
    boxes = [
        (max(spot[0], x0), max(spot[1], y0), 0.0, min(spot[3], x1), min(spot[4], y1), RUG_THICKNESS)
        for spot in spots
    ]
    return [
        Rug(
            room=room.index,
            box=to_millimetres(box),
            design=draw_picture(rng, RUG_DESIGNS, RUG_SATURATION),
        )
        for box in boxes
    ]
