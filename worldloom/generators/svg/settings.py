"""The recipe keys of `kind: svg`."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from worldloom.core.settings import Count, Settings, Share
from worldloom.generators.graded import GradedGenerator


class IconImage(Settings):
    size: Annotated[int, Field(ge=16, le=2048)] = 256
    """The side of the square images, in pixels."""


class Dino(Settings):
    """A learned score beside the one for structure."""

    weight: Share = 0.0
    """Its part of the score."""
    model: str = "facebook/dinov2-small"
    """A name on the Hugging Face hub, or a folder."""


class SvgSettings(GradedGenerator):
    presets: ClassVar = {"medium": {"shapes": 5}, "hard": {"shapes": 9}}

    observation: Literal["text", "image", "both"] = "image"
    """How a drawing is shown: as an image, or as a coarse grid of letters for its colours."""
    image: IconImage = IconImage()
    shapes: Annotated[int, Field(ge=1, le=50)] = 3
    """The shapes in a generated icon."""
    success: Annotated[float, Field(gt=0, le=1)] = 0.95
    """The score that ends an episode."""
    dino: Dino = Dino()
    instances_per_scene: Annotated[Count, Field(le=1)] = 1
    """An icon is one task."""
    actions_per_turn: Annotated[Count, Field(le=1)] = 1
    """A turn is one drawing."""
