"""The recipe keys of `kind: manipulation`."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from worldloom.core.settings import Count, Json, refusal
from worldloom.generators.graded import GradedGenerator
from worldloom.generators.manipulation.camera import TableImage
from worldloom.generators.manipulation.spec import TaskName


class ManipulationSettings(GradedGenerator):
    """The recipe keys of `manipulation`, as its scenes read them."""

    presets: ClassVar[Mapping[str, Json]] = {
        "medium": {"spare_cubes": 1, "twist": 30, "target_size": 60},
        "hard": {"spare_cubes": 2, "twist": 30, "target_size": 40, "obstructed": True},
    }

    task: Literal[TaskName, "mixed"] = "mixed"
    """Mixed samples one of the four tasks for each scene."""
    observation: Literal["text", "image", "both"] = "both"
    """How a state is shown to the agent. Text lists the coordinates of everything."""
    image: TableImage = TableImage()
    spare_cubes: Annotated[int, Field(ge=0, le=2)] = 0
    """Cubes that the task does not mention."""
    twist: Annotated[int, Field(ge=0, le=45)] = 0
    """The largest rotation of a thing at the start, in degrees."""
    target_size: Annotated[int, Field(ge=20, le=90)] = 80
    """The side of the targets of `place`, in millimetres."""
    obstructed: bool = False
    """The drawer starts shut; in other tasks, a spare cube starts on top of one that is needed."""
    action_cost: Annotated[float, Field(ge=0)] = 0.1
    """Subtracted from the reward of each action."""
    actions_per_turn: Count | None = 2
    """The most actions in one reply; null is no limit."""

    @model_validator(mode="after")
    def _has_an_obstacle(self) -> Self:
        if self.obstructed and not self.spare_cubes and self.task != "drawer":
            raise refusal("needs `spare_cubes: 1` or more, to put one in the way", "obstructed")
        return self
