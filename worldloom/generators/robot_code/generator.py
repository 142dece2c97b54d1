"""The recipe keys of `kind: robot_code`."""

import random
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, Field, model_validator

from worldloom.core.abilities import HasSwitches
from worldloom.core.environment import Generator, SceneDraft
from worldloom.core.seeds import stable_id
from worldloom.core.settings import Json, operational
from worldloom.generators.manipulation.camera import TableImage
from worldloom.generators.manipulation.layouts import TABLE_TOPS
from worldloom.generators.manipulation.mjcf import load_mujoco
from worldloom.generators.robot_code.props import Prop
from worldloom.generators.robot_code.sandbox.confinement import check_sandbox
from worldloom.generators.robot_code.sandbox.limits import Limits
from worldloom.generators.robot_code.scene import RobotCodeScene, TableSpec
from worldloom.generators.robot_code.tasks import TASKS, TaskName

_PRIVILEGED: Json = {"state": True, "resets": 50, "snapshots": True}


class _Task(BaseModel):
    props: list[Prop]


class RobotCode(Generator, HasSwitches):
    """Drive a simulated arm by writing Python, which runs in a sandbox."""

    scene_class = RobotCodeScene
    scenes_per_block: ClassVar[int] = 16
    turns_per_task: ClassVar[int] = 200

    task: Literal[TaskName, "mixed"] = "mixed"
    """Mixed draws one of the six for each scene."""
    mode: Literal["standard", "privileged"] = "standard"
    """Chooses the defaults of the three switches: all off, or all on. A key that you give holds."""
    state: bool = False
    """Whether programs may read the true poses of things."""
    resets: Annotated[int, Field(ge=0)] = 0
    """How often in an episode programs may go back to its start."""
    snapshots: bool = False
    """Whether programs may save any moment and go back to it."""
    image: TableImage = TableImage()
    limits: Limits = Limits()
    sandbox: bool = operational(True)
    """Without it, the agent's code can use your network, and read and change your files."""
    actions_per_turn: Literal[1] = 1
    """A reply holds one program."""

    @model_validator(mode="before")
    @classmethod
    def _fill_from_mode(cls, given: Any) -> Any:
        is_privileged = isinstance(given, dict) and str(given.get("mode")).lower() == "privileged"
        return _PRIVILEGED | given if is_privileged else given

    def switches(self) -> Mapping[str, tuple[Json, Json]]:
        return {
            "state": ({"state": False}, {"state": True}),
            "resets": ({"resets": 0}, {"resets": self.resets or _PRIVILEGED["resets"]}),
            "snapshots": ({"snapshots": False}, {"snapshots": True}),
        }

    @property
    def has_distances(self) -> bool:
        return False

    def check_installed(self) -> None:
        load_mujoco()
        if self.sandbox:
            check_sandbox()

    def check_instance(self, instance: Json) -> None:
        _Task.model_validate(instance)

    def draw_scene(self, rng: random.Random) -> SceneDraft:
        task = rng.choice(list(TASKS)) if self.task == "mixed" else self.task
        props = tuple(TASKS[task].draw_setting(rng))
        table = TableSpec(task=task, rgb=rng.choice(TABLE_TOPS), props=props)
        layout = table.model_dump_json(include={"task", "props"})
        return SceneDraft(table.model_dump(mode="json"), split_key=stable_id(layout))
