"""A table that is set for one task of the exam."""

import random
import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from worldloom.core.environment import BadActionError, Scene, SceneFiles
from worldloom.core.observations import IMAGE
from worldloom.core.settings import Json
from worldloom.generators.manipulation.camera import FRONT, Camera
from worldloom.generators.manipulation.mjcf import Rgb
from worldloom.generators.manipulation.spec import Spec
from worldloom.generators.robot_code.environment import RobotCodeEnvironment
from worldloom.generators.robot_code.props import Prop
from worldloom.generators.robot_code.rules import rules_for
from worldloom.generators.robot_code.tasks import TASKS, TaskName

if TYPE_CHECKING:
    from worldloom.generators.robot_code.generator import RobotCode

_POSES = {"front": FRONT, "top": (0.0, 0.0, 1.0, 180.0, 0.0, 90.0)}
_LONGEST_PROGRAM = 50_000
_FENCED = re.compile(r"\s*```(?:python3?|py)?[ \t]*\n(.*?)```\s*", re.DOTALL | re.IGNORECASE)
_HAS_EFFECT = re.compile(r"\b(?:robot|print)\b")
_UNSTORABLE = re.compile(f"{IMAGE}|[\0\ud800-\udfff]")


class TableSpec(Spec):
    task: TaskName
    rgb: Rgb
    props: tuple[Prop, ...]


class RobotCodeScene(Scene):
    environment_class = RobotCodeEnvironment
    settings: "RobotCode"
    separator = None

    def __init__(
        self, settings: "RobotCode", id: str, spec: Json, files: SceneFiles | None = None
    ) -> None:
        super().__init__(settings, id, spec, files)
        self.table = TableSpec.model_validate(spec)
        self.exam_task = TASKS[self.table.task]
        self.task = self.exam_task.instruction
        self.rules = rules_for(settings, self.exam_task.workspace)
        self.cameras = {
            name: Camera(self.table.rgb, settings.image, pose) for name, pose in _POSES.items()
        }

    @property
    def example_actions(self) -> Sequence[str]:
        return ("robot.move(0.05, -0.1, 0.15)\nprint(robot.sense())",)

    def draw_instances(self, rng: random.Random, count: int) -> Iterable[Json]:
        for _ in range(count):
            things = self.exam_task.draw_things(rng, self.table.props)
            yield {"props": [thing.model_dump() for thing in things]}

    def task_of(self, instance: Json) -> str:
        return self.task

    def parse_action(self, text: str) -> str:
        """It is not even parsed outside the sandbox, so a syntax error is told as output."""
        if len(text) > _LONGEST_PROGRAM:
            raise BadActionError(f"its program has more than {_LONGEST_PROGRAM} characters")
        if _UNSTORABLE.search(text):
            raise BadActionError("its program holds an image mark, or a character that is no text")
        text = re.sub(r"\r\n?", "\n", text)
        fenced = _FENCED.fullmatch(text)
        code = textwrap.dedent(fenced[1] if fenced else text).strip()
        if not _HAS_EFFECT.search(code):
            raise BadActionError("its action block should be Python that uses `robot` or `print`")
        return code
