"""What is stored of a table, and of a moment on it. Lengths are whole millimetres.

The origin is the middle of the table, with z up. The arm stands on the side of -x.
"""

import json
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from worldloom.generators.manipulation.actions import Point
from worldloom.generators.manipulation.mjcf import Rgb

TaskName = Literal["align", "place", "stack", "drawer"]
Location = tuple[int, int]  # x and y

DRAWER = "drawer"
TRAVEL = 120  # of the drawer, from shut to fully open
DRAWER_SIDE = 140  # it is square, seen from above
DRAWER_FLOOR = 10
CABINET_HEIGHT = 90
HANDLE_REACH, HANDLE_HEIGHT = 60, 40  # from the drawer's front to the knob; from the table


class Spec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Thing(Spec):
    """A loose object."""

    name: str
    shape: Literal["cube", "apple"]
    size: int  # across
    rgb: Rgb


class Target(Spec):
    """A square painted on the table, in the colour of the thing that belongs on it."""

    name: str
    thing: str
    centre: Location
    size: int


class Cabinet(Spec):
    """It stands at one side of the table, and its drawer slides along y towards the middle."""

    centre: Location

    @property
    def outwards(self) -> int:
        return -1 if self.centre[1] > 0 else 1

    def drawer(self, opened: int) -> Point:
        """The middle of the drawer's floor."""
        return self.centre[0], self.centre[1] + self.outwards * opened, DRAWER_FLOOR

    def handle(self, opened: int) -> Point:
        x, y, _ = self.drawer(opened)
        return x, y + self.outwards * (DRAWER_SIDE // 2 + HANDLE_REACH), HANDLE_HEIGHT


class Table(Spec):
    task: TaskName
    rgb: Rgb
    things: tuple[Thing, ...]  # the task's own come first
    spots: tuple[Location, ...]  # where things start: far enough apart for the open fingers
    targets: tuple[Target, ...] = ()
    cabinet: Cabinet | None = None

    def thing(self, name: str) -> Thing:
        return next(thing for thing in self.things if thing.name == name)


class Arrangement(NamedTuple):
    """A state: everything is at rest, and the arm is parked."""

    # Of each thing: x, y and z of its centre, then its rotation as a quaternion in thousandths.
    poses: dict[str, list[int]]
    opened: int = 0  # how far the drawer is out
    held: tuple[str, ...] = ()
    grip: int | None = None  # the gap between the fingers, if they hold something

    @classmethod
    def of(cls, state: str) -> "Arrangement":
        stored = json.loads(state)
        return cls(**stored | {"held": tuple(stored["held"])})

    @property
    def state(self) -> str:
        return json.dumps(self._asdict(), sort_keys=True)

    def position(self, name: str) -> Point:
        x, y, z = self.poses[name][:3]
        return x, y, z
