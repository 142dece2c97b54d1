"""The recipe keys of `kind: navigation`."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from worldloom.core.ranges import Range
from worldloom.core.settings import Count, Json
from worldloom.generators.graded import GradedGenerator
from worldloom.generators.houses.sampling import HouseSource
from worldloom.generators.navigation.instructions import Style
from worldloom.generators.views.camera import ImageSettings, Size


class WideImage(ImageSettings):
    size: Size = 255
    """In pixels: the side of a square, or [width, height]."""
    field_of_view: Annotated[float, Field(ge=10, le=150)] = 100.0
    """The horizontal one, in degrees."""


class Distance(Range):
    """The fewest moves from the start to the goal, not counting turns."""

    min: Count = 1
    max: Count = 1000


class NavigationSettings(GradedGenerator):
    """The recipe keys of `navigation`, as its scenes read them."""

    presets: ClassVar[Mapping[str, Json]] = {
        "medium": {"distance": {"min": 6, "max": 16}, "in_view": None},
        "hard": {"distance": {"min": 12, "max": 36}, "in_view": False},
    }

    scenes: HouseSource = HouseSource(procedural=10)
    observation: Literal["text", "image", "both"] = "image"
    """How a state is shown to the agent. Text tells where the things in view are."""
    image: WideImage = WideImage()
    instructions: Literal[Style, "mixed"] = "base"
    """An object by name, by its use, by its looks, or by name within a longer story."""
    distance: Distance = Distance(min=2, max=8)
    in_view: bool | None = True
    """Whether a fitting object is clearly visible from the start, or none shows; null is either."""
    step: Annotated[float, Field(ge=0.1, le=0.5)] = 0.3
    """Metres in one move."""
    radius: Annotated[float, Field(ge=0.5, le=3)] = 1.0
    """Metres from the middle of the object within which the agent has arrived."""
    success_reward: float = 1.0
    """The reward for arriving."""
    actions_per_turn: Count | None = 5
    """The most actions in one reply; null is no limit."""
