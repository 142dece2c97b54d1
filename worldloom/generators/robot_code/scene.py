"""A table that is set for one task of the exam."""

import random
import re
import textwrap
from collections.abc import Iterable, Sequence

from worldloom.core.environment import BadActionError, Scene
from worldloom.core.observations import IMAGE
from worldloom.core.scene_files import SceneFiles
from worldloom.core.settings import Json
from worldloom.core.tools import TextTool
from worldloom.generators.manipulation.arm import FINGER_THICKNESS, WIDEST
from worldloom.generators.manipulation.camera import FRONT, Camera
from worldloom.generators.manipulation.mjcf import Rgb
from worldloom.generators.manipulation.simulation import ACCELERATION
from worldloom.generators.manipulation.spec import Spec
from worldloom.generators.robot_code.props import Prop
from worldloom.generators.robot_code.settings import RobotCodeSettings
from worldloom.generators.robot_code.tasks import TASKS, TaskName, Workspace

HOME = (-0.25, -0.17, 0.25)  # out of both cameras' way
SPEEDS = (0.02, 1.2)
LONGEST_WAIT = 10.0
SENSOR_PIXELS = 320  # whatever the size of the images in messages
SNAPSHOTS_KEPT = 32

_POSES = {"front": FRONT, "top": (0.0, 0.0, 1.0, 180.0, 0.0, 90.0)}
_LONGEST_PROGRAM = 50_000
_FENCED = re.compile(r"\s*```(?:python3?|py)?[ \t]*\n(.*?)```\s*", re.DOTALL | re.IGNORECASE)
_HAS_EFFECT = re.compile(r"\b(?:robot|print)\b")
_UNSTORABLE = re.compile(f"{IMAGE}|[\0\ud800-\udfff]")
_STATE = (
    "- robot.state() gives, for each thing by name, the true position of its middle, and its yaw, "
    "quaternion (w, x, y, z), velocity and size."
)
_RESET = (
    "- robot.reset() puts everything back as it was at the start, and returns how many resets are "
    "left. You have {resets}."
)
_SNAPSHOTS = (
    "- robot.save() returns a number, and robot.restore(number) puts everything back as it was "
    f"then, also in a later turn. The last {SNAPSHOTS_KEPT} are kept."
)


class TableSpec(Spec):
    task: TaskName
    rgb: Rgb
    props: tuple[Prop, ...]


class RobotCodeScene(Scene):
    settings: RobotCodeSettings
    separator = None
    tools = (TextTool("run", "Runs a Python program that controls the robot.", "program"),)

    def __init__(
        self, settings: RobotCodeSettings, id: str, spec: Json, files: SceneFiles | None = None
    ) -> None:
        super().__init__(settings, id, spec, files)
        self.table = TableSpec.model_validate(spec)
        self.exam_task = TASKS[self.table.task]
        self.task = self.exam_task.instruction
        self.rules = _rules(settings, self.exam_task.workspace)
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
        """Code is parsed only in the sandbox, so a syntax error is reported as output."""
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


def _rules(settings: RobotCodeSettings, workspace: Workspace) -> str:
    """What the agent is told about the robot. Only the lines about the switches depend on them."""
    limits, ranges = settings.limits, zip("xyz", workspace, strict=True)
    reach = ", ".join(f"{axis} from {low:g} to {high:g}" for axis, (low, high) in ranges)
    lines = [
        "You control a robot arm at a table by writing Python. An action is one program, which has "
        "the object `robot` and may import numpy and the standard library. It starts afresh, with "
        "no variables or files from earlier turns. Afterwards you see what it printed, and both "
        f"cameras. The field of view of each is {settings.image.field_of_view_text}.",
        "Units are metres, radians, newtons and seconds. From the centre of the table, x points "
        "to the front camera, y to the right in both pictures, and z up. The lines on the table "
        "are 0.1 apart. The hand points down, and its tip is the point between its two fingers. "
        f"They open to {2 * WIDEST:g}, are {FINGER_THICKNESS:g} thick, end 0.008 below the tip, "
        f"and close along y at a yaw of 0. The tip starts at {HOME}, out of the cameras' way.",
        "- robot.move(x, y, z, yaw=None, speed=0.6) moves the tip in a straight line, and turns "
        "the hand to the yaw if one is given. It starts and stops smoothly, and is fastest "
        f"halfway: at `speed` ({SPEEDS[0]:g} to {SPEEDS[1]:g}), unless that would take more than "
        f"{ACCELERATION:g} m/s². It stops early if it is blocked. Points are clipped to {reach}.",
        "- robot.grip() closes the fingers, and robot.release() opens them. What they hold may "
        "creep by a millimetre or two in a fast move.",
        f"- robot.wait(seconds) lets up to {LONGEST_WAIT:g} s pass. Only calls take time.",
        "- robot.sense() gives a dict of tip, yaw, opening, and the force and torque (about the "
        "tip) that things exert on the arm. The calls above return it too, and move adds blocked "
        "and clipped.",
        "- robot.camera(name), for 'top' or 'front', gives a dict of arrays: rgb, depth and points "
        f"(each pixel's x, y and z), all {SENSOR_PIXELS} by {SENSOR_PIXELS}, and the matrices "
        "intrinsics and pose (camera to world).",
        *[_STATE] * settings.state,
        *[_RESET.format(resets=settings.resets)] * bool(settings.resets),
        *[_SNAPSHOTS] * settings.snapshots,
        "- robot.finish() ends the program and the episode.",
        "A refused call raises RobotError. A program may take "
        f"{limits.cpu_seconds} s of processor time, {limits.calls} calls and "
        f"{limits.simulated_seconds:g} simulated seconds. After it, things get a few seconds to "
        "come to rest.",
        "Only the final state is graded, when you finish or run out of turns, and you are not told "
        "the result. Everything must then be at rest, and the arm must touch nothing on the table.",
    ]
    return "\n".join(lines)
