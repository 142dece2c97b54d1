"""The next action towards a task's goal, from any arrangement."""

import math
from typing import NamedTuple

from worldloom.generators.manipulation import moves, tasks
from worldloom.generators.manipulation.actions import Point
from worldloom.generators.manipulation.spec import Arrangement, Table
from worldloom.generators.manipulation.tasks import APPLE, GREEN, OPEN, PURPLE, RED


class _Errand(NamedTuple):
    """A thing that may be carried now, the point to set it on, and what must first be cleared."""

    thing: str
    surface: Point
    obstacles: list[str]


def next_action(table: Table, now: Arrangement) -> str:
    errands = _errands(table, now)
    if now.held:
        ready = [e.surface for e in errands if now.held == (e.thing,) and not e.obstacles]
        aside = moves.free_spots(table, now) or [(*table.spots[0], 0)]
        return moves.place(table, now, (ready or aside)[0])
    if not errands:
        assert table.cabinet is not None
        is_done = tasks.is_in_drawer(table, now, APPLE)
        return (moves.shut_drawer if is_done else moves.open_drawer)(table.cabinet, now)
    errand = min(errands, key=lambda errand: len(errand.obstacles))
    first = (errand.obstacles or [errand.thing])[0]
    return moves.pick(now, (_above(table, now, first) or [first])[0])


def _errands(table: Table, now: Arrangement) -> list[_Errand]:
    if table.task == "align":
        astray = [name for name in (RED, GREEN) if not tasks.is_aligned(now, name)]
        return [_Errand(name, moves.on_the_line(now, name), []) for name in astray]
    if table.task == "place":
        return [
            _Errand(t.thing, (*t.centre, 0), moves.in_the_way(now, t.centre, [t.thing]))
            for t in table.targets
            if not tasks.is_on_target(table, now, t)
        ]
    if table.task == "stack":
        upper, lower = (PURPLE, RED) if tasks.rests_on(table, now, RED, GREEN) else (RED, GREEN)
        below = [upper] if lower in _above(table, now, upper) else []
        return [_Errand(upper, moves.top_of(table, now, lower), below or _above(table, now, lower))]
    assert table.cabinet is not None
    if now.opened < OPEN or tasks.is_in_drawer(table, now, APPLE):
        return []
    inside = [name for name in now.poses if tasks.is_in_drawer(table, now, name)]
    return [_Errand(APPLE, moves.inside_drawer(table.cabinet, now), inside)]


def _above(table: Table, now: Arrangement, name: str) -> list[str]:
    """What is piled on a thing, from the top down."""
    (*place, height), size = now.position(name), table.thing(name).size
    piled = [
        (pose[2], other)
        for other, pose in now.poses.items()
        if other not in now.held and math.dist(pose[:2], place) < size
    ]
    return [other for z, other in sorted(piled, reverse=True) if z > height + size / 2]
