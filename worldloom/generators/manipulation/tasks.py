"""The four tasks: what each asks for, and the milestones towards it."""

from collections.abc import Callable
from typing import NamedTuple

from worldloom.generators.manipulation.spec import (
    CABINET_HEIGHT,
    DRAWER_SIDE,
    Arrangement,
    Table,
    Target,
    TaskName,
)

RED, GREEN, PURPLE, APPLE = "red cube", "green cube", "purple cube", "apple"
OPEN, SHUT = 108, 10  # millimetres: the least that lets the hand in, and the most that is shut
_SOLVED, _PER_MILESTONE = 10.0, 2.0
_OFF_LINE, _HIGHEST_ALIGNED = 10, 50
_RESTING = 5  # how far from touching two surfaces may seem, after rounding and a slight tilt


class ManipulationTask(NamedTuple):
    instruction: str
    things: tuple[str, ...]
    milestones: Callable[[Table, Arrangement], list[bool]]  # the last is success


def is_solved(table: Table, now: Arrangement) -> bool:
    return TASKS[table.task].milestones(table, now)[-1]


def progress(table: Table, now: Arrangement) -> float:
    """10 once solved, or else 2 for each milestone up to the highest that holds."""
    *milestones, solved = TASKS[table.task].milestones(table, now)
    highest = max((number for number, holds in enumerate(milestones, start=1) if holds), default=0)
    return _SOLVED if solved else _PER_MILESTONE * highest


def is_aligned(now: Arrangement, name: str) -> bool:
    x, _, z = now.position(name)
    return abs(x) <= _OFF_LINE and z <= _HIGHEST_ALIGNED


def is_on_target(table: Table, now: Arrangement, target: Target) -> bool:
    x, y, z = now.position(target.thing)
    off = max(abs(x - target.centre[0]), abs(y - target.centre[1]))
    return off <= target.size / 2 and z <= table.thing(target.thing).size / 2 + _RESTING


def rests_on(table: Table, now: Arrangement, upper: str, lower: str) -> bool:
    x, y, z = (a - b for a, b in zip(now.position(upper), now.position(lower), strict=True))
    apart = (table.thing(upper).size + table.thing(lower).size) / 2
    is_over = max(abs(x), abs(y)) <= table.thing(lower).size / 2
    return is_over and abs(z - apart) <= _RESTING and not {upper, lower} & set(now.held)


def is_in_drawer(table: Table, now: Arrangement, name: str) -> bool:
    assert table.cabinet is not None
    (x, y, z), (middle_x, middle_y, _) = now.position(name), table.cabinet.drawer(now.opened)
    return max(abs(x - middle_x), abs(y - middle_y)) < DRAWER_SIDE / 2 and z < CABINET_HEIGHT


def _align(table: Table, now: Arrangement) -> list[bool]:
    aligned = [is_aligned(now, name) for name in (RED, GREEN)]
    return [any(aligned), all(aligned)]


def _place(table: Table, now: Arrangement) -> list[bool]:
    placed = [is_on_target(table, now, target) for target in table.targets]
    return [any(placed), all(placed)]


def _stack(table: Table, now: Arrangement) -> list[bool]:
    two_high = rests_on(table, now, RED, GREEN)
    return [two_high, two_high and rests_on(table, now, PURPLE, RED)]


def _drawer(table: Table, now: Arrangement) -> list[bool]:
    inside = is_in_drawer(table, now, APPLE)
    return [now.opened >= OPEN, inside, inside and now.opened <= SHUT]


TASKS: dict[TaskName, ManipulationTask] = {
    "align": ManipulationTask(
        f"Put the red cube and the green cube on the table within {_OFF_LINE} mm of x = 0.",
        (RED, GREEN),
        _align,
    ),
    "place": ManipulationTask(
        "Put the red cube on the red target, and the green cube on the green target.",
        (RED, GREEN),
        _place,
    ),
    "stack": ManipulationTask(
        "Stack the red cube on the green cube, and the purple cube on the red cube.",
        (RED, GREEN, PURPLE),
        _stack,
    ),
    "drawer": ManipulationTask(
        "Put the apple in the drawer, and shut the drawer.", (APPLE,), _drawer
    ),
}
