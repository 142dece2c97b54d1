"""The generator of `kind: manipulation`, which makes its scenes."""

import random
from typing import Annotated, ClassVar

from pydantic import BaseModel, Field

from worldloom.core.environment import SceneDraft
from worldloom.core.seeds import stable_id
from worldloom.core.settings import Json
from worldloom.generators.manipulation.environment import ManipulationEnvironment
from worldloom.generators.manipulation.layouts import draw_table
from worldloom.generators.manipulation.mjcf import load_mujoco
from worldloom.generators.manipulation.scene import ManipulationScene
from worldloom.generators.manipulation.settings import ManipulationSettings
from worldloom.generators.manipulation.spec import TRAVEL
from worldloom.generators.manipulation.tasks import TASKS

_Whole = Annotated[int, Field(ge=-1000, le=1000)]  # millimetres, or thousandths of a quaternion


class _Start(BaseModel, strict=True):
    poses: dict[str, Annotated[list[_Whole], Field(min_length=7, max_length=7)]]
    opened: Annotated[int, Field(ge=0, le=TRAVEL)] = 0
    held: list[str] = []
    grip: _Whole | None = None


class _Task(BaseModel):
    start: _Start


class Manipulation(ManipulationSettings):
    """Pick, place and push things on a table with a simulated arm."""

    scene_class = ManipulationScene
    environment_class = ManipulationEnvironment
    scenes_per_block: ClassVar[int] = 16
    turns_per_task: ClassVar[int] = 500

    @property
    def has_distances(self) -> bool:
        return False

    def check_installed(self) -> None:
        load_mujoco()

    def check_instance(self, instance: Json) -> None:
        _Task.model_validate(instance)

    def draw_scene(self, rng: random.Random) -> SceneDraft:
        task = rng.choice(list(TASKS)) if self.task == "mixed" else self.task
        table = draw_table(rng, task, self)
        # Colours and spare cubes do not make a layout another one.
        layout = table.model_dump_json(include={"task", "spots", "cabinet"})
        return SceneDraft(table.model_dump(mode="json"), split_key=stable_id(layout))
