"""The recipe keys of `kind: manipulation`."""

import random
from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal, Self

from pydantic import BaseModel, Field, model_validator

from worldloom.core.environment import SceneDraft
from worldloom.core.seeds import stable_id
from worldloom.core.settings import Count, Json, refusal
from worldloom.generators.graded import GradedGenerator
from worldloom.generators.manipulation.camera import TableImage
from worldloom.generators.manipulation.layouts import draw_table
from worldloom.generators.manipulation.mjcf import load_mujoco
from worldloom.generators.manipulation.scene import ManipulationScene
from worldloom.generators.manipulation.spec import TRAVEL, TaskName
from worldloom.generators.manipulation.tasks import TASKS

_Whole = Annotated[int, Field(ge=-1000, le=1000)]  # millimetres, or thousandths of a quaternion


class _Start(BaseModel, strict=True):
    poses: dict[str, Annotated[list[_Whole], Field(min_length=7, max_length=7)]]
    opened: Annotated[int, Field(ge=0, le=TRAVEL)] = 0
    held: list[str] = []
    grip: _Whole | None = None


class _Task(BaseModel):
    start: _Start


class Manipulation(GradedGenerator):
    """Pick, place and push things on a table with a simulated arm."""

    scene_class = ManipulationScene
    scenes_per_block: ClassVar[int] = 16
    turns_per_task: ClassVar[int] = 500
    presets: ClassVar[Mapping[str, Json]] = {
        "medium": {"spare_cubes": 1, "twist": 30, "target_size": 60},
        "hard": {"spare_cubes": 2, "twist": 30, "target_size": 40, "obstructed": True},
    }

    task: Literal[TaskName, "mixed"] = "mixed"
    """Mixed draws one of the four for each scene."""
    observation: Literal["text", "image", "both"] = "both"
    """How a state is shown to the agent. Text lists the coordinates of everything."""
    image: TableImage = TableImage()
    spare_cubes: Annotated[int, Field(ge=0, le=2)] = 0
    """Cubes that the task does not mention."""
    twist: Annotated[int, Field(ge=0, le=45)] = 0
    """The most degrees by which things start turned."""
    target_size: Annotated[int, Field(ge=20, le=90)] = 80
    """The side of the targets of `place`, in millimetres."""
    obstructed: bool = False
    """The drawer starts shut; in other tasks, a spare cube starts on top of one that is needed."""
    action_cost: Annotated[float, Field(ge=0)] = 0.1
    """Taken from the reward of each action."""
    actions_per_turn: Count | None = 2
    """The most actions in one reply; null is no limit."""

    @model_validator(mode="after")
    def _has_an_obstacle(self) -> Self:
        if self.obstructed and not self.spare_cubes and self.task != "drawer":
            raise refusal("needs `spare_cubes: 1` or more, to put one in the way", "obstructed")
        return self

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
