"""Sensible actions, which aim at something. The expert and the explorers choose among them."""

import math
from collections.abc import Sequence

from worldloom.generators.manipulation.actions import Point, action
from worldloom.generators.manipulation.bench import PARKED
from worldloom.generators.manipulation.spec import (
    DRAWER_FLOOR,
    TRAVEL,
    Arrangement,
    Cabinet,
    Location,
    Table,
)
from worldloom.generators.manipulation.tasks import OPEN

_DROP = 2  # millimetres above a surface at which a thing is let go
_SHOVE = 60  # how far a push moves a thing
_RUN_UP = 25  # between the middle of the closed fingers and what they are about to push
_KNOB_CONTACT = 10  # from the middle of the knob to the middle of the fingers that press on it
_ALONG_THE_LINE = range(-240, 241, 40)
# What the open fingers and a held cube sweep through, from their middle to that of a neighbour.
_ELBOW_ROOM = (55, 80)


def pick(now: Arrangement, name: str) -> str:
    return action("pick", now.position(name))


def place(table: Table, now: Arrangement, surface: Point) -> str:
    """Set the held thing down on a point, wherever between the fingers it sits."""
    name = min(now.held, key=lambda held: now.position(held)[2])
    centre = (*surface[:2], surface[2] + table.thing(name).size / 2 + _DROP)
    parts = zip(centre, PARKED, now.position(name), strict=True)
    return action("place", [wanted + tip - held for wanted, tip, held in parts])


def open_drawer(cabinet: Cabinet, now: Arrangement) -> str:
    return _press_knob(cabinet, now.opened, TRAVEL, cabinet.outwards)


def shut_drawer(cabinet: Cabinet, now: Arrangement) -> str:
    return _press_knob(cabinet, now.opened, 0, -cabinet.outwards)


def top_of(table: Table, now: Arrangement, name: str) -> Point:
    x, y, z = now.position(name)
    return x, y, z + table.thing(name).size // 2


def inside_drawer(cabinet: Cabinet, now: Arrangement) -> Point:
    """The middle of the part that sticks out."""
    x, y, _ = cabinet.drawer(now.opened)
    return x, y + cabinet.outwards * (TRAVEL - now.opened + 8) // 2, DRAWER_FLOOR


def in_the_way(now: Arrangement, location: Location, moved: Sequence[str]) -> list[str]:
    """The things that leave the hand no room to set something down."""
    return [
        name
        for name, pose in now.poses.items()
        if name not in moved and all(abs(pose[i] - location[i]) < _ELBOW_ROOM[i] for i in (0, 1))
    ]


def free_spots(table: Table, now: Arrangement) -> list[Point]:
    return [(*spot, 0) for spot in table.spots if not in_the_way(now, spot, now.held)]


def on_the_line(now: Arrangement, name: str) -> Point:
    """A free place with x = 0, from the middle outwards."""
    y = min(_ALONG_THE_LINE, key=lambda y: (len(in_the_way(now, (0, y), [name])), abs(y)))
    return 0, y, 0


def sensible_actions(table: Table, now: Arrangement) -> list[str]:
    cabinet = table.cabinet
    if now.held:
        surfaces = free_spots(table, now) + [(*target.centre, 0) for target in table.targets]
        surfaces += [top_of(table, now, name) for name in now.poses if name not in now.held]
        surfaces += [on_the_line(now, now.held[0])] if table.task == "align" else []
        surfaces += [inside_drawer(cabinet, now)] if cabinet and now.opened >= OPEN else []
        found = [place(table, now, surface) for surface in surfaces]
    else:
        names = [thing.name for thing in table.things]
        found = [pick(now, name) for name in names] + [_shove(table, now, name) for name in names]
        if cabinet:
            found.append((shut_drawer if now.opened >= OPEN else open_drawer)(cabinet, now))
    return list(dict.fromkeys(found))


def _shove(table: Table, now: Arrangement, name: str) -> str:
    """Towards the middle of the table, so that things stay within reach."""
    x, y, z = now.position(name)
    heading = math.atan2(-y, -x)
    start = -table.thing(name).size / 2 - _RUN_UP
    ends = (start, start + _RUN_UP + _SHOVE)
    points = [(x + far * math.cos(heading), y + far * math.sin(heading), z) for far in ends]
    return action("push", *points)


def _press_knob(cabinet: Cabinet, opened: int, wanted: int, direction: int) -> str:
    (x, start, z), (_, end, _) = cabinet.handle(opened), cabinet.handle(wanted)
    return action(
        "push", (x, start - direction * _RUN_UP, z), (x, end - direction * _KNOB_CONTACT, z)
    )
