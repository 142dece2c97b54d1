"""One episode of the exam: each step runs a program, and the simulator grades what it left."""

import base64
import functools
import json
import random
from contextlib import suppress
from typing import Any

import numpy as np

from worldloom.core.abilities import HasExpert, KeepsRecords
from worldloom.core.environment import Outcome
from worldloom.core.observations import IMAGE, Drawing, Observation, Picture
from worldloom.core.seeds import derive_seed
from worldloom.core.settings import Json
from worldloom.generators.manipulation.camera import Camera, Piece, solids_in
from worldloom.generators.robot_code.props import Prop
from worldloom.generators.robot_code.sandbox.session import StopProgramError, run_program
from worldloom.generators.robot_code.scene import RobotCodeScene
from worldloom.generators.robot_code.service import RefusedError, Service
from worldloom.generators.robot_code.solutions.programs import reference_program


class RobotCodeEnvironment(HasExpert, KeepsRecords):
    scene: RobotCodeScene

    def __init__(self, scene: RobotCodeScene, instance: Json, seed: int) -> None:
        super().__init__(scene, instance, seed)
        self.service = Service(scene, [Prop.model_validate(prop) for prop in instance["props"]])
        self._seed, self._turns = seed, 0
        self._calls: list[list[Any]] = []
        self._output: str | None = None
        self._was_solved = False

    def step(self, action: str) -> Outcome:
        settings, self._calls = self.scene.settings, []
        seed, is_confined = derive_seed(self._seed, self._turns), settings.sandbox
        output = run_program(action, self._serve, settings.limits, seed, is_confined=is_confined)
        return self._grade(output)

    def record(self) -> str:
        return json.dumps({"calls": self._calls, "output": self._output})

    def replay(self, action: str, record: str) -> Outcome:
        stored = json.loads(record)
        self._calls = stored["calls"][: self.scene.settings.limits.calls]
        for request in self._calls:
            with suppress(RefusedError):
                self.service.call(request)
        return self._grade(stored["output"])

    def observe(self) -> Observation:
        service, lines = self.service, []
        if self._output is not None:
            lines.append(f"Output:\n{self._output}" if self._output else "There was no output.")
        if self.scene.settings.resets:
            lines.append(f"Resets left: {service.resets_left}")
        solids, pictures = solids_in(service.simulation), []
        for name, camera in self.scene.cameras.items():
            lines.append(f"The {name} camera: {IMAGE}")
            render = functools.partial(_render, camera, solids)
            pictures.append(Picture(f"{name} {service.history}", render))
        return Observation("\n".join(lines), tuple(pictures))

    def expert_actions(self) -> list[str]:
        """The reference solution, which is the same for all instances and uses no switch."""
        return [reference_program(self.scene.table.task)]

    def random_actions(self, rng: random.Random, count: int) -> list[str]:
        def program() -> str:
            x, y, z = (round(rng.uniform(*ends), 3) for ends in self.scene.exam_task.workspace)
            return f"robot.move({x}, {y}, {z})\nprint(robot.{rng.choice(('grip', 'release'))}())"

        return [program() for _ in range(count)]

    def _serve(self, line: bytes) -> bytes:
        try:
            request = json.loads(line, parse_constant=str)
        except ValueError:
            request = None
        if not (isinstance(request, list) and request and isinstance(request[0], str)):
            raise StopProgramError("it sent the robot something that is no call")
        self._calls.append(request)
        try:
            result = self.service.call(request)
        except RefusedError as error:
            return json.dumps({"refused": str(error)}).encode()
        reply = {"result": result() if callable(result) else result}
        return json.dumps(reply, default=_packed).encode()

    def _grade(self, output: str) -> Outcome:
        """The rewards add up to 1 if the last state is solved, however the episode ends."""
        service, self._turns = self.service, self._turns + 1
        self._output = output.replace(IMAGE, "[image]")
        service.end_turn()
        before, self._was_solved = self._was_solved, service.is_solved
        counts = service.counts
        metrics = {"calls": counts.total(), "refused_calls": counts["refused"]}
        metrics |= {"resets": counts["reset"], "restores": counts["restore"]}
        reward = float(self._was_solved - before)
        return Outcome(reward, service.is_finished, self._was_solved, metrics)


def _render(camera: Camera, solids: list[Piece]) -> Drawing:
    return Drawing(camera.render(solids))


def _packed(array: np.ndarray) -> tuple[str, tuple[int, ...], str]:
    return array.dtype.str, array.shape, base64.b64encode(array.tobytes()).decode()
