"""A camera in a site: its images, and the checks that use their depth."""

import functools
import math
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from worldloom.core.geometry import ViewGeometry
from worldloom.core.observations import IMAGE, Drawing, Observation, Picture
from worldloom.core.settings import Settings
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


class ImageSettings(Settings):
    size: Annotated[int, Field(ge=16, le=4096)] = 256
    """The side of the square images, in pixels."""
    format: Literal["jpeg", "png"] = "jpeg"
    """How images are stored."""
    quality: Annotated[int, Field(ge=1, le=100)] = 85
    """The JPEG quality."""
    field_of_view: Annotated[float, Field(ge=10, le=150)] | None = None
    """In degrees. By default the published camera's 58° by 45°."""

    def intrinsics(self, size: int) -> Intrinsics:
        if self.field_of_view is None:
            return VIEWSUITE_INTRINSICS.resized(size, size)
        return Intrinsics.from_field_of_view(size, size, self.field_of_view)


class Camera:
    def __init__(self, site: Site, image: ImageSettings) -> None:
        self._site = site
        self._image = image

    @functools.cached_property
    def _renderer(self) -> Renderer:
        return Renderer(self._site.mesh)

    def draw(self, pose: Pose) -> Drawing:
        return self.render_many([pose])[0]

    def render_many(self, poses: Sequence[Pose]) -> list[Drawing]:
        intrinsics = self._image.intrinsics(self._image.size)
        views = self._renderer.pictures([*map(pose_matrix, poses)], intrinsics)
        return [Drawing(self._encode(view), flaw_of(view)) for view in views]

    def render_overhead(self, size: int | None = None) -> Drawing:
        pose, intrinsics, near = overhead_camera(self._site.mesh, size or self._image.size)
        [view] = self._renderer.pictures([pose_matrix(pose)], intrinsics, near)
        return Drawing(self._encode(view))

    def map(self) -> Observation:
        """The overhead view for the report, at a higher resolution than agents get."""
        render = functools.partial(self.render_overhead, _MAP_PIXELS)
        return Observation(IMAGE, (Picture("map", render),))

    def is_usable(self, pose: Pose) -> bool:
        return flaw_of(self.view(pose, self._image.size)) is None

    def seems_usable(self, pose: Pose) -> bool:
        return flaw_of(self.view(pose, _PREVIEW)) is None

    def has_clear_line(self, start: Pose, end: Pose) -> bool:
        """Whether nothing, such as a wall, lies between two positions."""
        x, y, z = (b - a for a, b in zip(start[:3], end[:3], strict=True))
        pitch, yaw = math.atan2(z, math.hypot(x, y)), math.atan2(-x, y)
        towards = (*start[:3], math.degrees(pitch) - 90, 0, math.degrees(yaw))
        depth = self._renderer.view(pose_matrix(towards), _ONE_RAY).depth[0, 0]
        return bool(depth == 0 or depth > math.hypot(x, y, z))

    def geometry(self, pose: Pose, width: int | None = None) -> ViewGeometry:
        intrinsics, matrix = self._image.intrinsics(width or self._image.size), pose_matrix(pose)
        view = self._renderer.view(matrix, intrinsics)
        return ViewGeometry(matrix, intrinsics.matrix, *intrinsics[:2], view.depth, view.objects)

    def view(self, pose: Pose, size: int) -> View:
        return self._renderer.view(pose_matrix(pose), self._image.intrinsics(size))

    def _encode(self, view: View) -> bytes:
        return encode_image(view.pixels, self._image.format, self._image.quality)
