"""The one way in which environments render, whichever backend the recipe chose.

The backend draws images. Whatever an environment works out from a view, such as what is in sight,
comes from the rasteriser, so that tasks and labels are the same with and without a GPU.
"""

import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Literal

import numpy as np

from worldloom.core.errors import InputError
from worldloom.core.settings import Settings
from worldloom.render.camera import NEAR, Intrinsics
from worldloom.render.mesh import Mesh

if TYPE_CHECKING:  # Numba takes long to import, and a recipe is read without it.
    from worldloom.render.gl.guard import Guard
    from worldloom.render.rasteriser import Rasteriser, View

GL_COUNTS = "renderer/gl: "  # and then the card's name


class Rendering(Settings):
    backend: Literal["cpu", "gl"] = "cpu"
    """What renders 3D images: the rasteriser, or OpenGL on the worker's GPU."""

    @contextmanager
    def in_force(self) -> Iterator[Counter[str]]:
        """Holds for the whole process, and counts its frames by the renderer that drew them."""
        global _backend, _counts
        before = _backend, _counts
        _backend, _counts = self.backend, Counter()
        try:
            yield _counts
        finally:
            _backend, _counts = before


# Scenes outlive tasks and are shared by a task's threads, so neither can carry these.
_backend = "cpu"
_counts: Counter[str] = Counter()


class Renderer:
    """Renders one mesh, which is prepared for a backend when that is first used."""

    def __init__(self, mesh: Mesh) -> None:
        self._mesh = mesh

    def view(self, camera: np.ndarray, intrinsics: Intrinsics, near: float = NEAR) -> "View":
        """For working something out, and so always from the rasteriser."""
        return self._rasteriser.render(camera, intrinsics, near=near)

    def pictures(
        self, cameras: Sequence[np.ndarray], intrinsics: Intrinsics, near: float = NEAR
    ) -> Iterator["View"]:
        """For showing and storing, from the backend in force."""
        drawn = _through_gl(self._mesh, cameras, intrinsics, near) if _backend == "gl" else {}
        for number, camera in enumerate(cameras):
            if number not in drawn:
                _counts["renderer/cpu"] += 1
            yield drawn.get(number) or self.view(camera, intrinsics, near)

    @functools.cached_property
    def _rasteriser(self) -> "Rasteriser":
        from worldloom.render.rasteriser import Rasteriser

        return Rasteriser(self._mesh)


def _through_gl(
    mesh: Mesh, cameras: Sequence[np.ndarray], intrinsics: Intrinsics, near: float
) -> dict[int, "View"]:
    """By position. Blank views are left to the rasteriser: they are cheap, and may be a fault."""
    from worldloom.render.gl.guard import is_blank

    name, guard = _open_gl()
    restarts = guard.restarts
    views = guard.render(mesh, cameras, intrinsics, near)
    drawn = {number: view for number, view in enumerate(views) if not is_blank(view)}
    _counts[GL_COUNTS + name] += len(drawn)
    _counts["renderer_restarts"] += guard.restarts - restarts
    return drawn


@functools.cache
def _open_gl() -> tuple[str, "Guard"]:
    from worldloom.render.gl.context import GlContext
    from worldloom.render.gl.guard import Guard
    from worldloom.render.gl.probe import probe_gl

    try:
        card = probe_gl()
    except InputError as error:
        raise InputError(f"render.backend: {error}") from error
    # A slash would start a folder in the name of a count.
    return card.name.replace("/", " "), Guard(functools.partial(GlContext, card.position))
