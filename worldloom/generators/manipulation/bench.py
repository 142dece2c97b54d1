"""The arm at a table: each skill leads from one arrangement to the next.

A skill starts from a simulation that was reset to the arrangement alone. So the same action in the
same state has the same outcome, however that state was reached.
"""

from collections.abc import Iterator

import numpy as np

from worldloom.generators.manipulation import spec
from worldloom.generators.manipulation.actions import Action, Point
from worldloom.generators.manipulation.mjcf import Rgb, Vector, block, element, geom
from worldloom.generators.manipulation.simulation import Simulation
from worldloom.generators.manipulation.spec import DRAWER, Arrangement, Cabinet, Table, Thing

PARKED = (-250, 170, 200)  # millimetres; the hand also travels at this height
_LOWERING, _PUSHING = 0.6, 0.25  # m/s
_CASE, _BOX, _KNOB = (122, 84, 58), (214, 178, 128), (70, 74, 84)
_STALK, _LEAF = (80, 52, 30), (70, 150, 60)
_BOARD, _PLAY = 6, 2  # millimetres: a board's thickness, and the gap around the drawer
_ORNAMENT = {"contype": 0, "conaffinity": 0, "mass": 0}


class Bench:
    def __init__(self, table: Table) -> None:
        self.table = table
        self.simulation = Simulation(_bodies_on(table))

    def after(self, before: Arrangement, action: Action) -> Arrangement:
        if bool(before.held) != (action.skill == "place"):
            return before
        self.arrange(before)
        first, *rest = map(_in_metres, action.points)
        if action.skill == "push":
            self._push(first, *rest)
        else:
            self._lower_onto(first)
            self.simulation.set_fingers(closed=action.skill == "pick")
        self._park()
        return self._read()

    def arrange(self, arrangement: Arrangement) -> None:
        simulation, grip = self.simulation, arrangement.grip
        simulation.reset(_in_metres(PARKED), None if grip is None else grip / 1000)
        for name, pose in arrangement.poses.items():
            simulation.data.joint(name).qpos = np.array(pose) / 1000
        if self.table.cabinet:
            simulation.data.joint(DRAWER).qpos = arrangement.opened / 1000
        simulation.mujoco.mj_kinematics(simulation.model, simulation.data)

    def _push(self, start: Vector, end: Vector) -> None:
        self.simulation.set_fingers(closed=True, wait=False)
        self._lower_onto(start)
        self.simulation.move(end, _PUSHING)

    def _lower_onto(self, point: Vector) -> None:
        self.simulation.move(_above(point))
        self.simulation.move(point, _LOWERING)

    def _park(self) -> None:
        simulation = self.simulation
        simulation.move(_above(simulation.tip))
        simulation.move(_in_metres(PARKED))
        simulation.settle()

    def _read(self) -> Arrangement:
        simulation, poses = self.simulation, {}
        for thing in self.table.things:
            pose = np.rint(1000 * simulation.data.joint(thing.name).qpos).astype(int).tolist()
            # A quaternion and its negative are one rotation.
            poses[thing.name] = pose[:3] + max(pose[3:], [-part for part in pose[3:]])
        opened = round(1000 * simulation.data.joint(DRAWER).qpos[0]) if self.table.cabinet else 0
        held = tuple(name for name in simulation.gripped() if name in poses)
        return Arrangement(poses, opened, held, round(1000 * simulation.opening) if held else None)


def _in_metres(point: Point) -> Vector:
    return point[0] / 1000, point[1] / 1000, point[2] / 1000


def _above(point: Vector) -> Vector:
    return point[0], point[1], PARKED[2] / 1000


def _bodies_on(table: Table) -> Iterator[str]:
    for thing in table.things:
        parts = _cube(thing) if thing.shape == "cube" else _apple(thing)
        yield element("body", element("freejoint", name=thing.name), *parts, name=thing.name)
    if table.cabinet:
        yield _cabinet(table.cabinet)


def _cube(thing: Thing) -> list[str]:
    return [geom("box", (thing.size / 2000,) * 3, thing.rgb)]


def _apple(thing: Thing) -> list[str]:
    radius = thing.size / 2000
    return [
        # Rolling friction stands in for the dents and bumps that stop a real apple.
        geom("sphere", (radius,), thing.rgb, condim=6, friction=(0.8, 0.005, 0.003)),
        geom("cylinder", (0.0015, 0.005), _STALK, pos=(0, 0, radius + 0.003), **_ORNAMENT),
        geom("box", (0.004, 0.006, 0.001), _LEAF, pos=(0, 0.007, radius + 0.003), **_ORNAMENT),
    ]


def _cabinet(cabinet: Cabinet) -> str:
    """Laid out with its front towards +y, then turned to face the middle of the table."""
    inner, top = spec.DRAWER_SIDE / 2 + _PLAY, spec.CABINET_HEIGHT
    outer, front = inner + _BOARD, spec.DRAWER_SIDE / 2 - _BOARD
    case = [
        _board((-outer, -outer, 0), (-inner, front, top - _BOARD), _CASE),
        _board((inner, -outer, 0), (outer, front, top - _BOARD), _CASE),
        _board((-inner, -outer, 0), (inner, -inner, top - _BOARD), _CASE),
        _board((-outer, -outer, top - _BOARD), (outer, front, top), _CASE),
    ]
    x, y = cabinet.centre
    facing = (1, 0, 0, 0) if cabinet.outwards > 0 else (0, 0, 0, 1)
    return element("body", *case, _drawer(), pos=(x / 1000, y / 1000, 0), quat=facing)


def _drawer() -> str:
    outer, low, rim = spec.DRAWER_SIDE / 2, spec.DRAWER_FLOOR - _BOARD, 56
    inner, knob, middle = outer - _BOARD, outer + spec.HANDLE_REACH, spec.HANDLE_HEIGHT
    slide = element(
        "joint",
        name=DRAWER,
        type="slide",
        axis=(0, 1, 0),
        range=(0, spec.TRAVEL / 1000),
        frictionloss=1.5,
        damping=6,
        solreflimit=(0.01, 1),
    )
    parts = [
        _board((-inner, -inner, low), (inner, inner, spec.DRAWER_FLOOR), _BOX),
        _board((-outer, -outer, low), (-inner, inner, rim), _BOX),
        _board((inner, -outer, low), (outer, inner, rim), _BOX),
        _board((-inner, -outer, low), (inner, -inner, rim), _BOX),
        _board((-outer - 8, inner, low), (outer + 8, outer, spec.CABINET_HEIGHT), _BOX),
        # A low stem, so that closed fingers fit above it, between the front and the knob.
        _board((-6, outer, 8), (6, knob - 4, 16), _KNOB),
        _board((-24, knob - 4, 8), (24, knob + 4, middle + 16), _KNOB),
    ]
    return element("body", slide, *parts, name=DRAWER)


def _board(low: Vector, high: Vector, rgb: Rgb) -> str:
    (x0, y0, z0), (x1, y1, z1) = ([part / 1000 for part in corner] for corner in (low, high))
    # With a type of 2 and the usual affinity, boards meet things and the arm but not each other.
    return block((x0, y0, z0), (x1, y1, z1), rgb, density=500, contype=2)
