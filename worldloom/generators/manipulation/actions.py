"""The three skills as text. Coordinates are whole millimetres."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from worldloom.core.environment import BadActionError
from worldloom.core.tools import Tool, required_parameters

Point = tuple[int, int, int]

WORKSPACE = ((-200, 200), (-300, 300), (10, 160))  # the range of x, y and z
_ARGUMENTS = {"pick": "x,y,z", "place": "x,y,z", "push": "x1,y1,z1,x2,y2,z2"}
_CALL = re.compile(r"(\w+)\s*\((.*)\)", re.DOTALL)
_EFFECTS = {
    "pick": "lowers the open fingers to the point, closes them along y and lifts.",
    "place": "lowers what is held to the point and lets go.",
    "push": "lowers the closed fingers to the first point and moves them straight to the second.",
}
TOOLS = [
    Tool(
        skill,
        f"{skill}({names}) {_EFFECTS[skill]}",
        required_parameters(**{name: {"type": "number"} for name in names.split(",")}),
        has_result=False,
    )
    for skill, names in _ARGUMENTS.items()
]


class Action(NamedTuple):
    skill: str
    points: tuple[Point, ...]

    def __str__(self) -> str:
        return f"{self.skill}({','.join(str(part) for point in self.points for part in point)})"


def action(skill: str, *points: Sequence[float]) -> str:
    """The canonical text: rounded, and clipped to the workspace."""
    return str(Action(skill, tuple(map(clipped, points))))


def clipped(point: Sequence[float]) -> Point:
    x, y, z = (
        round(min(max(part, low), high)) for part, (low, high) in zip(point, WORKSPACE, strict=True)
    )
    return x, y, z


def read_action(text: str) -> Action:
    call = _CALL.fullmatch(text.strip())
    skill = call[1].lower() if call else ""
    if call is None or skill not in _ARGUMENTS:
        forms = ", ".join(f"{name}({arguments})" for name, arguments in _ARGUMENTS.items())
        raise BadActionError(f"'{text[:40]}' is not an action; choose from: {forms}")
    try:
        numbers = [float(part) for part in call[2].split(",")]
    except ValueError:
        numbers = []
    wanted = len(_ARGUMENTS[skill].split(","))
    if len(numbers) != wanted or not all(map(math.isfinite, numbers)):
        raise BadActionError(f"{skill} takes {wanted} numbers, as in {skill}({_ARGUMENTS[skill]})")
    return Action(skill, tuple(clipped(numbers[i : i + 3]) for i in range(0, wanted, 3)))
