"""The simulator's side of the robot's interface: all that a program can do, and the verdict.

It trusts nothing in a call, since a program can write whatever it likes to the channel.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from worldloom.core.errors import suggest
from worldloom.core.seeds import stable_id
from worldloom.core.settings import Json
from worldloom.generators.manipulation.camera import solids_in
from worldloom.generators.manipulation.simulation import Moment, Simulation
from worldloom.generators.robot_code.props import KINDS, Prop, body_of
from worldloom.generators.robot_code.scene import (
    HOME,
    LONGEST_WAIT,
    SENSOR_PIXELS,
    SNAPSHOTS_KEPT,
    SPEEDS,
    RobotCodeScene,
)

_AFTER_A_PROGRAM = 0.5  # seconds, in which what is only just starting to fall shows it


class RefusedError(Exception):
    """A call changed nothing. The message goes to the program."""


class _Snapshot(NamedTuple):
    moment: Moment
    history: str
    is_settled: bool


class Service:
    def __init__(self, scene: RobotCodeScene, things: Sequence[Prop]) -> None:
        self._scene, self._settings = scene, scene.settings
        self._props = [*scene.table.props, *things]
        self.simulation = Simulation(map(body_of, self._props), is_fine=True)
        self.simulation.reset(HOME)
        self.simulation.wait(_AFTER_A_PROGRAM)
        if scene.exam_task.is_met(self.simulation):
            raise ValueError("the instance is solved before it begins")
        # Names the state by how it was reached, which unlike its numbers is alike on all machines.
        self.history = stable_id(*(thing.model_dump_json() for thing in things))
        self._is_settled = True
        self._start = self._snapshot()
        self._snapshots: dict[int, _Snapshot] = {}
        self._seconds = 0.0  # simulated in this turn
        self.counts: Counter[str] = Counter()  # of the calls carried out, and of those "refused"
        self.is_finished = False

    @property
    def is_solved(self) -> bool:
        return self._scene.exam_task.is_solved(self.simulation)

    @property
    def resets_left(self) -> int:
        return self._settings.resets - self.counts["reset"]

    def call(self, request: Sequence[Any]) -> Any:
        """Carry out [name, *arguments]. A function stands for a result that is costly to make."""
        name, *arguments = request
        try:
            method, types = self._allowed(name)
            if len(arguments) != len(types) or not all(map(_is_a, arguments, types)):
                raise RefusedError(f"{name} was given the wrong arguments; numbers must be finite")
            result = method(self, *arguments)
        except RefusedError:
            self.counts["refused"] += 1
            raise
        self.counts[name] += 1
        return result

    def end_turn(self) -> None:
        """Let everything come to rest."""
        self._seconds = 0.0
        if not self._is_settled:
            self.simulation.wait(_AFTER_A_PROGRAM)
            self.simulation.settle()
            self.history, self._is_settled = stable_id(self.history, "settle"), True

    def sense(self) -> Json:
        force, torque = self.simulation.load()
        return {
            "tip": _rounded(self.simulation.tip),
            "yaw": _rounded(self.simulation.yaw),
            "opening": _rounded(self.simulation.opening),
            "force": _rounded(force),
            "torque": _rounded(torque),
        }

    def _allowed(self, name: str) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        if self.is_finished:
            raise RefusedError("the episode is over")
        if name not in _CALLS:
            raise RefusedError("there is no such call")
        method, switch, *types = _CALLS[name]
        if switch and not getattr(self._settings, switch):
            raise RefusedError(f"{name} is disabled in this exam")
        return method, tuple(types)

    def _move(self, x: float, y: float, z: float, yaw: float | None, speed: float) -> Json:
        requested = (x, y, z, self.simulation.yaw if yaw is None else yaw, speed)
        ranges = (*self._scene.exam_task.workspace, (-math.pi, math.pi), SPEEDS)
        x, y, z, yaw, speed = clipped = tuple(
            float(min(max(value, low), high))
            for value, (low, high) in zip(requested, ranges, strict=True)
        )
        arrived = self._act(lambda: self.simulation.move((x, y, z), speed, yaw), "move", *clipped)
        return self.sense() | {"blocked": not arrived, "clipped": clipped != requested}

    def _grip(self) -> Json:
        self._act(lambda: self.simulation.set_fingers(closed=True), "grip")
        return self.sense()

    def _release(self) -> Json:
        self._act(lambda: self.simulation.set_fingers(closed=False), "release")
        return self.sense()

    def _wait(self, seconds: float) -> Json:
        if not 0.01 <= seconds <= LONGEST_WAIT:
            raise RefusedError(f"wait takes from 0.01 to {LONGEST_WAIT:g} seconds")
        self._act(lambda: self.simulation.wait(seconds), "wait", seconds)
        return self.sense()

    def _act(self, act: Callable[[], Any], *description: object) -> Any:
        if self._seconds >= (most := self._settings.limits.simulated_seconds):
            raise RefusedError(f"this turn's {most:g} simulated seconds are used up")
        before = self.simulation.data.time
        result = act()
        self._seconds += self.simulation.data.time - before
        self.history, self._is_settled = stable_id(self.history, *map(str, description)), False
        return result

    def _camera(self, name: str) -> Callable[[], Json]:
        if (camera := self._scene.cameras.get(name)) is None:
            raise RefusedError(f"there is no such camera; {suggest(name, self._scene.cameras)}")

        def look() -> Json:
            view = camera.view(solids_in(self.simulation), SENSOR_PIXELS)
            _, _, fx, fy, cx, cy = self._settings.image.intrinsics(SENSOR_PIXELS)
            intrinsics = np.array([(fx, 0, cx), (0, fy, cy), (0, 0, 1)])
            calibration = {"intrinsics": intrinsics, "pose": camera.pose}
            return {"rgb": view.colour.copy(), "depth": view.depth, **calibration}

        return look

    def _state(self) -> Json:
        model, data, state = self.simulation.model, self.simulation.data, dict[str, Any]()
        for prop in self._props:
            body, first = data.body(prop.name), model.body(prop.name).dofadr[0]
            state[prop.name] = {
                "position": _rounded(body.xpos),
                "yaw": _rounded(math.atan2(body.xmat[3], body.xmat[0])),
                "quaternion": _rounded(body.xquat),
                "velocity": _rounded(data.qvel[first : first + 3] if first >= 0 else np.zeros(3)),
                "size": KINDS[prop.name].size,
            }
        return state

    def _reset(self) -> int:
        if not self.resets_left:
            raise RefusedError("no resets are left")
        self._go_back(self._start)
        return self.resets_left - 1

    def _save(self) -> int:
        handle = self.counts["save"]
        self._snapshots[handle] = self._snapshot()
        self._snapshots.pop(handle - SNAPSHOTS_KEPT, None)
        return handle

    def _restore(self, handle: int) -> None:
        if handle not in self._snapshots:
            raise RefusedError(f"there is no such snapshot; the last {SNAPSHOTS_KEPT} are kept")
        self._go_back(self._snapshots[handle])

    def _finish(self) -> None:
        self.is_finished = True

    def _snapshot(self) -> _Snapshot:
        return _Snapshot(self.simulation.save(), self.history, self._is_settled)

    def _go_back(self, snapshot: _Snapshot) -> None:
        self.simulation.restore(snapshot.moment)
        self.history, self._is_settled = snapshot.history, snapshot.is_settled


_NUMBER = int | float
# By name: the method, the switch that it needs, and the types of its arguments.
_CALLS: dict[str, tuple[Any, ...]] = {
    "move": (Service._move, None, _NUMBER, _NUMBER, _NUMBER, _NUMBER | None, _NUMBER),
    "grip": (Service._grip, None),
    "release": (Service._release, None),
    "wait": (Service._wait, None, _NUMBER),
    "sense": (Service.sense, None),
    "camera": (Service._camera, None, str),
    "finish": (Service._finish, None),
    "state": (Service._state, "state"),
    "reset": (Service._reset, "resets"),
    "save": (Service._save, "snapshots"),
    "restore": (Service._restore, "snapshots", int),
}


def _is_a(value: Any, expected: Any) -> bool:
    return isinstance(value, expected) and (not isinstance(value, float) or math.isfinite(value))


def _rounded(numbers: Any) -> Any:
    return (np.round(numbers, 4) + 0.0).tolist()  # the sum drops the sign of a zero
