"""Drivers fail silently, and go on giving blank frames. No such frame gets past here."""

import threading
from collections.abc import Callable, Sequence

import numpy as np

from worldloom.core.errors import WorldloomError
from worldloom.render.camera import NEAR, Intrinsics
from worldloom.render.gl.context import GlContext
from worldloom.render.mesh import Mesh
from worldloom.render.rasteriser import View

FRAMES_PER_CONTEXT = 50_000  # Another library's depth has been seen to go blank after 131,042.
_TRIES = 3

# The known frame: a textured square that fills the left half, with one texel to a pixel.
_SIDE, _DEPTH, _OBJECT = 8, 2.0, 7
_TEXTURE = np.arange(3 * _SIDE**2, dtype=np.uint8).reshape(_SIDE, _SIDE, 3)
_LENS = Intrinsics(2 * _SIDE, _SIDE, fx=_SIDE * _DEPTH, fy=_SIDE * _DEPTH, cx=0, cy=0)
_CORNERS = np.array([(0, 0), (0, 1), (1, 1), (1, 0)], np.float32)
_SQUARE = Mesh(
    vertices=np.insert(_CORNERS, 2, _DEPTH, axis=1),
    triangles=np.array([(0, 1, 2), (0, 2, 3)], np.int32),
    colours=np.full((4, 3), 255, np.uint8),
    uvs=_CORNERS,
    texture_ids=np.zeros(2, np.int32),
    object_ids=np.full(2, _OBJECT, np.int32),
    textures=(_TEXTURE,),
)
_COLOUR = np.hstack([_TEXTURE, np.full_like(_TEXTURE, 255)]).astype(np.int16)
_IS_HIT = np.arange(2 * _SIDE) < _SIDE


def draws_known_frame(context: GlContext) -> bool:
    [view] = context.render(_SQUARE, [np.eye(4)], _LENS, NEAR)
    return bool(
        np.abs(view.colour - _COLOUR).max() <= 1
        and np.abs(view.depth - _DEPTH * _IS_HIT).max() < 1e-3
        and (view.objects == np.where(_IS_HIT, _OBJECT, -1)).all()
    )


def is_blank(view: View) -> bool:
    """Whether it shows nothing, rightly or not."""
    return not view.depth.any() or view.colour.min() == view.colour.max()


class Guard:
    """Gives out a batch only once a known frame, drawn after it, is right. Threads take turns."""

    def __init__(self, start: Callable[[], GlContext]) -> None:
        self.restarts = 0  # for a fault, and not for age
        self._start = start
        self._context: GlContext | None = None
        self._frames = 0
        self._lock = threading.Lock()

    def render(
        self, mesh: Mesh, cameras: Sequence[np.ndarray], intrinsics: Intrinsics, near: float
    ) -> list[View]:
        with self._lock:
            if self._frames >= FRAMES_PER_CONTEXT:
                self.close()
            for _ in range(_TRIES):
                try:
                    self._context = context = self._context or self._start()
                    views = context.render(mesh, cameras, intrinsics, near)
                    if draws_known_frame(context):
                        self._frames += len(views)
                        return views
                    cause = "a known frame came out wrong"
                except (WorldloomError, ValueError):  # The scene is at fault, not the driver.
                    raise
                except Exception as error:  # moderngl raises no narrower class
                    cause = str(error)
                self.close()
                self.restarts += 1
        raise WorldloomError(
            f"OpenGL failed {_TRIES} times in a row, though it was restarted: {cause}. Run the "
            "same command again to resume, if need be with --set render.backend=cpu"
        )

    def close(self) -> None:
        context, self._context, self._frames = self._context, None, 0
        if context:
            context.close()
