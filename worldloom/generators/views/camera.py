"""A camera in a site: its images, and the checks that use their depth."""

import functools
import math
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter, WrapValidator

from worldloom.core.geometry import ViewGeometry
from worldloom.core.observations import IMAGE, Drawing, Observation, Picture
from worldloom.core.settings import Settings, refusal
from worldloom.generators.views.motion import Pose
from worldloom.generators.views.sites import Site
from worldloom.render.backends import Renderer
from worldloom.render.camera import VIEWSUITE_INTRINSICS, Intrinsics, pose_matrix
from worldloom.render.images import encode_image
from worldloom.render.overhead import overhead_camera
from worldloom.render.rasteriser import View
from worldloom.render.usability import flaw_of

_PREVIEW = 32  # pixels; enough to tell most walls and voids from views
_MAP_PIXELS = 1280
_ONE_RAY = Intrinsics.from_field_of_view(1, 1, 1.0)
_LONGEST_ASPECT = 4

Side = Annotated[int, Field(ge=16, le=4096)]
_Sides = Annotated[list[Side], Field(min_length=2, max_length=2)]
_SIDE, _SIDES = TypeAdapter(Side), TypeAdapter(_Sides)


def _checked_size(size: object, _: object) -> int | list[int]:
    """Checks the form that was given, since a union would complain about both."""
    if not isinstance(size, list):
        return _SIDE.validate_python(size, strict=True)
    sides = _SIDES.validate_python(size, strict=True)
    if max(sides) > _LONGEST_ASPECT * min(sides):
        raise refusal(f"one side may be at most {_LONGEST_ASPECT} times the other")
    return sides


Size = Annotated[Side | _Sides, WrapValidator(_checked_size)]


class ImageSettings(Settings):
    size: Size = 256
    """In pixels: the side of a square, or [width, height]."""
    format: Literal["jpeg", "png"] = "jpeg"
    """How images are stored."""
    quality: Annotated[int, Field(ge=1, le=100)] = 85
    """The JPEG quality."""
    field_of_view: Annotated[float, Field(ge=10, le=150)] | None = None
    """The horizontal one, in degrees. By default the published camera's 58°: by 45° in a square
    image, whose pixels are then not square."""

    @property
    def sides(self) -> tuple[int, int]:
        """The width and the height."""
        width, height = self.size if isinstance(self.size, list) else (self.size, self.size)
        return width, height

    def intrinsics(self, width: int | None = None) -> Intrinsics:
        """Of the images, or of the same view resized to `width`."""
        full_width, full_height = self.sides
        width = width or full_width
        if full_width != full_height:
            degrees = self.field_of_view or VIEWSUITE_INTRINSICS.fields_of_view[0]
            full = Intrinsics.from_field_of_view(full_width, full_height, degrees)
            return full.resized(width, max(1, round(width * full_height / full_width)))
        if self.field_of_view is None:
            return VIEWSUITE_INTRINSICS.resized(width, width)
        return Intrinsics.from_field_of_view(width, width, self.field_of_view)

    @property
    def field_of_view_text(self) -> str:
        """For a prompt, in which it follows "is"."""
        return "{:.0f}° horizontally and {:.0f}° vertically".format(
            *self.intrinsics().fields_of_view
        )


class Camera:
    def __init__(self, site: Site, image: ImageSettings) -> None:
        self._site = site
        self._image = image
        self._intrinsics = image.intrinsics()

    @functools.cached_property
    def _renderer(self) -> Renderer:
        return Renderer(self._site.mesh)

    def draw(self, pose: Pose) -> Drawing:
        return self.render_many([pose])[0]

    def render_many(self, poses: Sequence[Pose]) -> list[Drawing]:
        views = self._renderer.pictures([*map(pose_matrix, poses)], self._intrinsics)
        return [Drawing(self._encode(view), flaw_of(view)) for view in views]

    def render_overhead(self, size: int | None = None) -> Drawing:
        """A square, by default with the longer side of the other images."""
        pose, intrinsics, near = overhead_camera(self._site.mesh, size or max(self._image.sides))
        [view] = self._renderer.pictures([pose_matrix(pose)], intrinsics, near)
        return Drawing(self._encode(view))

    def map(self) -> Observation:
        """The overhead view for the report, at a higher resolution than agents get."""
        render = functools.partial(self.render_overhead, _MAP_PIXELS)
        return Observation(IMAGE, (Picture("map", render),))

    def is_usable(self, pose: Pose) -> bool:
        return flaw_of(self._renderer.view(pose_matrix(pose), self._intrinsics)) is None

    def seems_usable(self, pose: Pose) -> bool:
        preview = self._intrinsics.resized(_PREVIEW, _PREVIEW)
        return flaw_of(self._renderer.view(pose_matrix(pose), preview)) is None

    def has_clear_line(self, start: Pose, end: Pose) -> bool:
        """Whether nothing, such as a wall, lies between two positions."""
        x, y, z = (b - a for a, b in zip(start[:3], end[:3], strict=True))
        pitch, yaw = math.atan2(z, math.hypot(x, y)), math.atan2(-x, y)
        towards = (*start[:3], math.degrees(pitch) - 90, 0, math.degrees(yaw))
        depth = self._renderer.view(pose_matrix(towards), _ONE_RAY).depth[0, 0]
        return bool(depth == 0 or depth > math.hypot(x, y, z))

    def geometry(self, pose: Pose, width: int | None = None) -> ViewGeometry:
        intrinsics, matrix = self._image.intrinsics(width), pose_matrix(pose)
        view = self._renderer.view(matrix, intrinsics)
        return ViewGeometry(matrix, intrinsics.matrix, *intrinsics[:2], view.depth, view.objects)

    def _encode(self, view: View) -> bytes:
        return encode_image(view.pixels, self._image.format, self._image.quality)
