"""The generator of `kind: robot_code`, which makes its scenes."""

import random
from collections.abc import Mapping
from typing import ClassVar

from pydantic import BaseModel

from worldloom.core.abilities import HasSwitches
from worldloom.core.environment import SceneDraft
from worldloom.core.seeds import stable_id
from worldloom.core.settings import Json
from worldloom.generators.manipulation.layouts import TABLE_TOPS
from worldloom.generators.manipulation.mjcf import load_mujoco
from worldloom.generators.robot_code.environment import RobotCodeEnvironment
from worldloom.generators.robot_code.props import Prop
from worldloom.generators.robot_code.sandbox.confinement import check_sandbox
from worldloom.generators.robot_code.scene import RobotCodeScene, TableSpec
from worldloom.generators.robot_code.settings import PRIVILEGED, RobotCodeSettings
from worldloom.generators.robot_code.tasks import TASKS


class _Task(BaseModel):
    props: list[Prop]


class RobotCode(RobotCodeSettings, HasSwitches):
    """Drive a simulated arm by writing Python, which runs in a sandbox."""

    scene_class = RobotCodeScene
    environment_class = RobotCodeEnvironment
    scenes_per_block: ClassVar[int] = 16
    turns_per_task: ClassVar[int] = 200

    def switches(self) -> Mapping[str, tuple[Json, Json]]:
        return {
            "state": ({"state": False}, {"state": True}),
            "resets": ({"resets": 0}, {"resets": self.resets or PRIVILEGED["resets"]}),
            "snapshots": ({"snapshots": False}, {"snapshots": True}),
        }

    @property
    def has_distances(self) -> bool:
        return False

    @property
    def needs_user_namespaces(self) -> bool:
        return self.sandbox

    def check_installed(self) -> None:
        load_mujoco()
        if self.sandbox:
            check_sandbox()

    def self_check(self) -> str | None:
        if not self.sandbox:
            return None
        check_sandbox()
        return "confined a program"

    def check_instance(self, instance: Json) -> None:
        _Task.model_validate(instance)

    def draw_scene(self, rng: random.Random) -> SceneDraft:
        task = rng.choice(list(TASKS)) if self.task == "mixed" else self.task
        props = tuple(TASKS[task].draw_setting(rng))
        table = TableSpec(task=task, rgb=rng.choice(TABLE_TOPS), props=props)
        layout = table.model_dump_json(include={"task", "props"})
        return SceneDraft(table.model_dump(mode="json"), split_key=stable_id(layout))
