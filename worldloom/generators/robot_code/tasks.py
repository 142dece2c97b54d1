"""The six tasks: how each is worded, laid out and graded. Lengths are metres."""

import math
import random
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from worldloom.generators.manipulation.simulation import Simulation
from worldloom.generators.robot_code.props import KINDS, Name, Prop

TaskName = Literal["reach", "stack", "insert", "heaviest", "slide", "balance"]
Workspace = tuple[tuple[float, float], ...]  # the range of the tip's x, y and z

_WHOLE_TABLE = ((-0.25, 0.2), (-0.3, 0.3), (0.01, 0.3))
_CUBES: tuple[Name, ...] = ("red cube", "green cube", "blue cube")
_LEVEL = 0.003  # how far a thing may be from the height at which it should rest
_ON_THE_LANE = KINDS["lane"].size[2]


class RobotTask(NamedTuple):
    instruction: str  # it spells out the test, since agents are never told the verdict
    draw_setting: Callable[[random.Random], list[Prop]]  # what a scene fixes
    draw_things: Callable[[random.Random, Sequence[Prop]], list[Prop]]  # what an instance adds
    is_met: Callable[[Simulation], bool]
    workspace: Workspace = _WHOLE_TABLE

    def is_solved(self, simulation: Simulation) -> bool:
        holds_nothing = not simulation.touched().intersection(KINDS)
        return simulation.is_still and holds_nothing and self.is_met(simulation)


def _placed(
    rng: random.Random, name: Name, others: Sequence[Prop] = (), apart: float = 0.12, **rest: float
) -> Prop:
    """Anywhere that leaves the open hand room. Every task leaves most of the table free."""
    while True:
        x, y = _between(rng, -0.12, 0.15), _between(rng, -0.22, 0.22)
        if all(math.dist((x, y), (other.x, other.y)) >= apart for other in others):
            return Prop(name=name, x=x, y=y, yaw=_between(rng, -0.7, 0.7), **rest)


def _between(rng: random.Random, low: float, high: float) -> float:
    return round(rng.uniform(low, high), 4)


def _seen_from(simulation: Simulation, name: str, base: str) -> np.ndarray:
    """Where one thing's middle is, along the axes of another and from its middle."""
    frame = simulation.data.body(base)
    return (simulation.data.body(name).xpos - frame.xpos) @ frame.xmat.reshape(3, 3)


def _rests_at(simulation: Simulation, name: str, height: float) -> bool:
    underside = simulation.data.body(name).xpos[2] - KINDS[name].size[2] / 2
    return bool(abs(underside - height) < _LEVEL)


def _is_inside(simulation: Simulation, name: str, base: str) -> bool:
    """Seen from above."""
    half = np.array(KINDS[base].size[:2]) / 2 - KINDS[base].wall
    return bool(np.all(np.abs(_seen_from(simulation, name, base)[:2]) <= half))


def _is_reached(simulation: Simulation) -> bool:
    return math.dist(simulation.tip, simulation.data.body("marker").xpos) <= 0.01


def _is_stacked(simulation: Simulation) -> bool:
    red, green = (simulation.data.body(name).xpos for name in _CUBES[:2])
    return math.dist(red[:2], green[:2]) <= 0.01 and _rests_at(simulation, "red cube", 0.04)


def _is_inserted(simulation: Simulation) -> bool:
    return _is_inside(simulation, "block", "socket") and _rests_at(simulation, "block", 0)


def _draw_cubes(rng: random.Random, setting: Sequence[Prop]) -> list[Prop]:
    lightest, cubes = rng.uniform(0.04, 0.12), list[Prop]()
    # The ranges of the ranks overlap between instances, so no one cube's weight settles it.
    for name, rank in zip(_CUBES, rng.sample(range(3), 3), strict=True):
        cubes.append(_placed(rng, name, [*setting, *cubes], mass=round(lightest * 1.3**rank, 4)))
    return cubes


def _holds_the_heaviest(simulation: Simulation) -> bool:
    heaviest = max(_CUBES, key=lambda name: simulation.model.body(name).mass[0])
    inside = [name for name in _CUBES if _is_inside(simulation, name, "bin")]
    return inside == [heaviest] and _rests_at(simulation, heaviest, 0)


def _draw_lane(rng: random.Random) -> list[Prop]:
    x = _between(rng, -0.08, 0.1)
    target = Prop(name="target", x=x, y=_between(rng, 0.15, 0.28), above=_ON_THE_LANE)
    return [Prop(name="lane", x=x, y=0.04), target]


def _draw_puck(rng: random.Random, setting: Sequence[Prop]) -> list[Prop]:
    x, y = round(setting[0].x + rng.uniform(-0.02, 0.02), 4), _between(rng, -0.24, -0.12)
    hidden = {"mass": _between(rng, 0.04, 0.12), "friction": _between(rng, 0.02, 0.06)}
    return [Prop(name="puck", x=x, y=y, above=_ON_THE_LANE, **hidden)]


def _draw_bar(rng: random.Random, setting: Sequence[Prop]) -> list[Prop]:
    offset = rng.choice((-1, 1)) * _between(rng, 0.015, 0.05)
    return [_placed(rng, "bar", setting, 0.17, mass=_between(rng, 0.04, 0.08), offset=offset)]


def _is_balanced(simulation: Simulation) -> bool:
    # A bar that has tipped and leans on the post has its middle at just the same height.
    is_level = abs(simulation.data.body("bar").xmat.reshape(3, 3)[2, 0]) < 0.05
    return bool(is_level) and _rests_at(simulation, "bar", KINDS["post"].size[2])


TASKS: dict[TaskName, RobotTask] = {
    "reach": RobotTask(
        "A red ball, 0.03 across, floats over the table, and the hand can pass through it. Leave "
        "the tip within 0.01 of its centre.",
        lambda rng: [_placed(rng, "blue cube")],
        lambda rng, setting: [_placed(rng, "marker", setting, above=_between(rng, 0.03, 0.18))],
        _is_reached,
    ),
    "stack": RobotTask(
        "Put the red cube on the green cube, with their centres within 0.01 of each other as seen "
        "from above. Each is 0.04 across.",
        lambda rng: [_placed(rng, "green cube")],
        lambda rng, setting: [_placed(rng, "red cube", setting)],
        _is_stacked,
    ),
    "insert": RobotTask(
        "The yellow block is 0.06 long, 0.03 wide and 0.05 high. The purple socket is fixed and "
        "0.02 high, and its opening is 0.066 by 0.036. Stand the block on the table inside it.",
        lambda rng: [_placed(rng, "socket")],
        lambda rng, setting: [_placed(rng, "block", setting, 0.14)],
        _is_inserted,
    ),
    "heaviest": RobotTask(
        "The red, green and blue cubes are 0.04 across and differ in mass. Put the heaviest, and "
        "no other, at the bottom of the purple bin. The bin is fixed, 0.066 wide inside and 0.13 "
        "deep, so nothing can be taken out of it.",
        lambda rng: [_placed(rng, "bin")],
        _draw_cubes,
        _holds_the_heaviest,
    ),
    "slide": RobotTask(
        "The red puck, 0.04 square and 0.02 high, lies on an icy lane that is 0.004 high. Make it "
        "stop with its centre over the green target, which is 0.07 long in y. You are not told "
        "its friction, and the tip cannot pass y = 0, so a puck that stops far beyond is lost.",
        _draw_lane,
        _draw_puck,
        lambda simulation: _is_inside(simulation, "puck", "target"),
        workspace=(_WHOLE_TABLE[0], (-0.3, 0.0), _WHOLE_TABLE[2]),
    ),
    "balance": RobotTask(
        "The yellow bar is 0.16 long and 0.024 thick, and its centre of mass is not at its middle. "
        "The purple post is fixed, 0.016 square and 0.05 high. Leave the bar lying level "
        "on top of the post.",
        lambda rng: [_placed(rng, "post")],
        _draw_bar,
        _is_balanced,
    ),
}
