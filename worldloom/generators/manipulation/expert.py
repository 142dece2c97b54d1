"""Actions that aim at something. The expert and the explorers choose among them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from worldloom.generators.manipulation import tasks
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
from worldloom.generators.manipulation.tasks import APPLE, GREEN, OPEN, PURPLE, RED

_DROP = 2  # millimetres above a surface at which a thing is let go
_SHOVE = 60  # how far a push moves a thing
_RUN_UP = 25  # between the middle of the closed fingers and what they are about to push
_KNOB_CONTACT = 10  # from the middle of the knob to the middle of the fingers that press on it
_ALONG_THE_LINE = range(-240, 241, 40)
# What the open fingers and a held cube sweep through, from their middle to that of a neighbour.
_ELBOW_ROOM = (55, 80)


class _Subgoal(NamedTuple):
    """A thing that may be carried now, the point to set it on, and what must first be cleared."""

    thing: str
    surface: Point
    obstacles: list[str]


def next_action(table: Table, now: Arrangement) -> str:
    subgoals = open_subgoals(table, now)
    if now.held:
        ready = [e.surface for e in subgoals if now.held == (e.thing,) and not e.obstacles]
        aside = free_spots(table, now) or [(*table.spots[0], 0)]
        return place(table, now, (ready or aside)[0])
    if not subgoals:
        assert table.cabinet is not None
        is_done = tasks.is_in_drawer(table, now, APPLE)
        return (shut_drawer if is_done else open_drawer)(table.cabinet, now)
    subgoal = min(subgoals, key=lambda subgoal: len(subgoal.obstacles))
    first = (subgoal.obstacles or [subgoal.thing])[0]
    return pick(now, (_above(table, now, first) or [first])[0])


def open_subgoals(table: Table, now: Arrangement) -> list[_Subgoal]:
    """What may be carried next. Empty if the drawer has to be opened or shut."""
    if table.task == "align":
        astray = [name for name in (RED, GREEN) if not tasks.is_aligned(now, name)]
        return [_Subgoal(name, on_the_line(now, name), []) for name in astray]
    if table.task == "place":
        return [
            _Subgoal(t.thing, (*t.centre, 0), in_the_way(now, t.centre, [t.thing]))
            for t in table.targets
            if not tasks.is_on_target(table, now, t)
        ]
    if table.task == "stack":
        upper, lower = (PURPLE, RED) if tasks.rests_on(table, now, RED, GREEN) else (RED, GREEN)
        below = [upper] if lower in _above(table, now, upper) else []
        return [_Subgoal(upper, top_of(table, now, lower), below or _above(table, now, lower))]
    assert table.cabinet is not None
    if now.opened < OPEN or tasks.is_in_drawer(table, now, APPLE):
        return []
    inside = [name for name in now.poses if tasks.is_in_drawer(table, now, name)]
    return [_Subgoal(APPLE, inside_drawer(table.cabinet, now), inside)]


def _above(table: Table, now: Arrangement, name: str) -> list[str]:
    """What is piled on a thing, from the top down."""
    (*place, height), size = now.position(name), table.thing(name).size
    piled = [
        (pose[2], other)
        for other, pose in now.poses.items()
        if other not in now.held and math.dist(pose[:2], place) < size
    ]
    return [other for z, other in sorted(piled, reverse=True) if z > height + size / 2]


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
        actions = [place(table, now, surface) for surface in surfaces]
    else:
        names = [thing.name for thing in table.things]
        actions = [pick(now, name) for name in names] + [_shove(table, now, name) for name in names]
        if cabinet:
            actions.append((shut_drawer if now.opened >= OPEN else open_drawer)(cabinet, now))
    return list(dict.fromkeys(actions))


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
