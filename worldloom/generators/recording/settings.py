"""The recipe keys of `kind: recording`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from worldloom.core.environment import Generator, SceneSource
from worldloom.core.settings import Settings, refusal
from worldloom.generators.views.camera import Side
from worldloom.render.mesh_files import Units


class RecordingSource(SceneSource):
    """Where recordings lie."""

    units: Units | None = None
    """The poses' unit of length. By default metres with depth images, and else unknown."""

    @model_validator(mode="after")
    def _has_files(self) -> Self:
        if self.path is None:
            raise refusal("photographs cannot be generated; give `path: FOLDERS`", "procedural")
        return self


class PhotoSettings(Settings):
    """How photographs are stored. They keep their proportions, and lose their metadata."""

    size: Side = 640
    """In pixels: the longer side, to which larger photographs are scaled down."""
    format: Literal["jpeg", "png"] = "jpeg"
    """How images are stored."""
    quality: Annotated[int, Field(ge=1, le=100)] = 90
    """The JPEG quality."""


class RecordingSettings(Generator):
    """The recipe keys of `recording`, as its scenes read them."""

    scenes: RecordingSource
    instances_per_scene: Annotated[int, Field(ge=1)] = 100
    """The most task instances in each recording. They cover it in short stretches."""
    image: PhotoSettings = PhotoSettings()
