"""The arm at a table: each skill leads from one arrangement to the next.

A skill starts from a simulation that was reset to the arrangement alone. So the same action in the
same state has the same outcome, however that state was reached.
"""

import numpy as np

from worldloom.generators.manipulation.actions import Action, Point
from worldloom.generators.manipulation.mjcf import Vector
from worldloom.generators.manipulation.props import bodies_on
from worldloom.generators.manipulation.simulation import Simulation
from worldloom.generators.manipulation.spec import DRAWER, Arrangement, Table

PARKED = (-250, 170, 200)  # millimetres; the hand also travels at this height
_LOWERING, _PUSHING = 0.6, 0.25  # m/s


class Bench:
    def __init__(self, table: Table) -> None:
        self.table = table
        self.simulation = Simulation(bodies_on(table))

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
