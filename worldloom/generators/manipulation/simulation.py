"""The arm among other bodies. Only its servos are driven, so all else moves by contact."""

import copy
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from worldloom.generators.manipulation.arm import (
    FINGERS,
    JOINTS,
    SQUEEZE,
    WIDEST,
    arm_actuators,
    arm_body,
    joint_angles,
)
from worldloom.generators.manipulation.mjcf import TIMESTEP, Vector, load_mujoco, model_file

_ARM = 1  # the id of its base
ACCELERATION = 5.0  # m/s² at most, so that a held object does not slip
_TURNING = 4.0  # rad/s at most
_CATCHING_UP = 0.06  # seconds that the servos trail their aim by, three times over
_GRIPPING = 0.14  # seconds
_BLOCKED = 20.0  # N·m on one of the large joints: about 40 N at the tip, well above a push's jolts
_STILL = 0.005  # m/s and rad/s
_LONGEST_SETTLING = 3.0  # seconds


class Moment(NamedTuple):
    """All of a simulation that changes."""

    data: Any
    aim: Vector
    yaw: float


class Simulation:
    """In metres, radians and seconds. `model` and `data` are MuJoCo's."""

    def __init__(self, bodies: Iterable[str], *, is_fine: bool = False) -> None:
        """`is_fine` costs time, and suits work to the millimetre."""
        self.mujoco = load_mujoco()
        self.model = self.mujoco.MjModel.from_xml_string(
            model_file([arm_body(), *bodies], arm_actuators())
        )
        # Aiming the servos anew at each step gives the hand an even speed. With their damping
        # explicit, contacts see it too, which halves the drift of a thing that is carried.
        self._steps_per_aim = 1 if is_fine else 3
        if is_fine:
            self.model.opt.integrator = self.mujoco.mjtIntegrator.mjINT_EULER
        self.data = self.mujoco.MjData(self.model)
        # The arm comes first in the model, so its joints and servos have the same positions.
        self._joints = slice(len(JOINTS))
        self._fingers = slice(len(JOINTS), len(JOINTS) + len(FINGERS))
        self._aim: Vector = (0.0, 0.0, 0.0)
        self.yaw = 0.0  # that the hand is aimed at

    def reset(self, tip: Vector, grip: float | None = None) -> None:
        """Forget all the past. `grip` is the width of what the fingers are closed on."""
        self.mujoco.mj_resetData(self.model, self.data)
        self._aim_at(tip, 0.0)
        self.data.qpos[self._joints] = self.data.ctrl[self._joints]
        self.data.qpos[self._fingers] = WIDEST if grip is None else grip / 2
        self.data.ctrl[self._fingers] = WIDEST if grip is None else SQUEEZE

    def save(self) -> Moment:
        return Moment(copy.copy(self.data), self._aim, self.yaw)

    def restore(self, moment: Moment) -> None:
        self.data, self._aim, self.yaw = copy.copy(moment.data), moment.aim, moment.yaw

    @property
    def tip(self) -> Vector:
        x, y, z = self.data.site("tip").xpos.tolist()
        return x, y, z

    @property
    def opening(self) -> float:
        """The gap between the fingers."""
        return float(self.data.qpos[self._fingers].sum())

    @property
    def is_still(self) -> bool:
        return bool(np.abs(self.data.qvel).max() < _STILL)

    def move(self, goal: Vector, speed: float = 1.2, yaw: float = 0.0) -> bool:
        """Glide along a straight line. Returns False if something stopped the hand on the way."""
        start, length = np.array([*self._aim, self.yaw]), math.dist(self._aim, goal)
        # The easing below peaks at 1.5 times its mean speed, and at 6·length/duration².
        duration = max(1.5 * length / speed, math.sqrt(6 * length / ACCELERATION))
        duration = max(duration, 1.5 * abs(yaw - self.yaw) / _TURNING)
        ticks = math.ceil(duration / (self._steps_per_aim * TIMESTEP))
        shares = np.arange(1, ticks + 1)[:, None] / max(ticks, 1)
        limit = self._strain() + _BLOCKED  # it may start pressed against something
        path = start + shares**2 * (3 - 2 * shares) * ((*goal, yaw) - start)
        for x, y, z, heading in path.tolist():
            self._aim_at((x, y, z), heading)
            self.mujoco.mj_step(self.model, self.data, self._steps_per_aim)
            if self._strain() > limit:
                self._aim_at(self.tip, heading)
                return False
        self.wait(_CATCHING_UP)
        return True

    def set_fingers(self, closed: bool, wait: bool = True) -> None:
        self.data.ctrl[self._fingers] = SQUEEZE if closed else WIDEST
        if wait:
            self.wait(_GRIPPING)

    def wait(self, seconds: float) -> None:
        self.mujoco.mj_step(self.model, self.data, round(seconds / TIMESTEP))

    def settle(self) -> None:
        """Wait until everything has stopped."""
        for _ in range(round(_LONGEST_SETTLING / _CATCHING_UP)):
            if self.is_still:
                return
            self.wait(_CATCHING_UP)

    def gripped(self) -> list[str]:
        """The bodies that touch both fingers."""
        pairs = self.model.geom_bodyid[self.data.contact.geom].tolist()
        left, right = (
            {body for pair in pairs if finger in pair for body in pair if body != finger}
            for finger in (self.model.body(name).id for name in FINGERS)
        )
        return sorted(self.model.body(body).name for body in left & right)

    def touched(self) -> set[str]:
        """The bodies that touch any part of the arm."""
        pairs = self.model.geom_bodyid[self.data.contact.geom]
        is_arm = self.model.body_rootid[pairs] == _ARM
        return {self.model.body(body).name for body in pairs[is_arm[:, ::-1]]}

    def load(self) -> tuple[np.ndarray, np.ndarray]:
        """The force of all contacts on the arm, and their torque about the tip."""
        self.mujoco.mj_rnePostConstraint(self.model, self.data)
        torque, force = np.split(self.data.cfrc_ext[self.model.body_rootid == _ARM].sum(axis=0), 2)
        # MuJoCo gives the torque about the arm's centre of mass.
        return force, torque + np.cross(self.data.subtree_com[_ARM] - self.tip, force)

    def _aim_at(self, tip: Vector, yaw: float) -> None:
        self._aim, self.yaw = tip, yaw
        self.data.ctrl[self._joints] = joint_angles(tip, yaw)

    def _strain(self) -> float:
        return max(map(abs, self.data.qfrc_constraint[:3].tolist()))
