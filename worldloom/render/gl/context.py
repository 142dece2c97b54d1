"""An OpenGL context that draws batches of views, and keeps the meshes in use on its card."""

import functools
import math
import weakref
from collections.abc import Sequence
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np

from worldloom.core.errors import WorldloomError, import_extra
from worldloom.render.camera import Intrinsics
from worldloom.render.gl.devices import EGL_LIBRARY, SYSTEM_PACKAGES
from worldloom.render.mesh import Mesh
from worldloom.render.rasteriser import View
from worldloom.render.rasteriser.layout import check_mesh
from worldloom.render.rasteriser.textures import build_atlas, level_sizes

_LISTS = ("labels", "levels", "texels")  # as view.frag names them
_LAYERS = ((4, "f1"), (1, "f4"), (1, "i4"))  # its outputs, of four bytes each: components and type
_MOST_PIXELS = 1 << 22  # in flight at once, which is 16 views of 512×512
_SIZES_KEPT = 4


class _Upload(NamedTuple):
    triangles: Any  # a vertex array, which keeps its buffers alive
    lists: list[Any]


class GlContext:
    """For one thread at a time, which may be any."""

    def __init__(self, device: int) -> None:
        """`device` is a position in EGL's list."""
        moderngl = import_extra("moderngl", "gl", SYSTEM_PACKAGES)
        libraries = {"libgl": "libGL.so.1", "libegl": EGL_LIBRARY}
        self._gl = gl = moderngl.create_context(
            standalone=True, backend="egl", device_index=device, **libraries
        )
        with gl:
            gl.gc_mode = "context_gc"  # The collector may run in any thread, so it only takes note.
            gl.enable(gl.DEPTH_TEST)
            self.name: str = gl.info["GL_RENDERER"]
            self._largest: int = gl.info["GL_MAX_TEXTURE_SIZE"]
            shaders = (files(__package__) / f"view.{part}" for part in ("vert", "frag"))
            self._program = gl.program(*(shader.read_text() for shader in shaders))
            for unit, name in enumerate(_LISTS):
                self._program[name] = unit
            self._inbox = gl.buffer(reserve=1, dynamic=True)
        self._uploads: weakref.WeakKeyDictionary[Mesh, _Upload] = weakref.WeakKeyDictionary()
        self._target = functools.lru_cache(_SIZES_KEPT)(self._new_target)

    def render(
        self, mesh: Mesh, cameras: Sequence[np.ndarray], intrinsics: Intrinsics, near: float
    ) -> list[View]:
        batch = max(1, _MOST_PIXELS // (intrinsics.width * intrinsics.height))
        views = []
        with self._gl:
            self._gl.gc()
            if mesh not in self._uploads:
                self._uploads[mesh] = self._upload(mesh)
            for start in range(0, len(cameras), batch):
                some = cameras[start : start + batch]
                views += self._render(self._uploads[mesh], some, intrinsics, near)
            # Such as a lack of memory, after which OpenGL carries on and draws nothing.
            if (error := self._gl.error) != "GL_NO_ERROR":
                raise RuntimeError(error)
        return views

    def close(self) -> None:
        self._uploads.clear()
        self._target.cache_clear()
        self._gl.release()

    def _render(
        self, upload: _Upload, cameras: Sequence[np.ndarray], intrinsics: Intrinsics, near: float
    ) -> list[View]:
        """Each view is copied aside on the card, so that the batch waits for it only once.

        Side by side in one large image, views would round differently from place to place.
        """
        width, height, fx, fy, cx, cy = intrinsics
        lens = np.array([[2 * fx, 0, 2 * cx - width], [0, 2 * fy, 2 * cy - height], [0, 0, 1]])
        lens = lens / [[width], [height], [1]]
        pixels = np.zeros((len(cameras), len(_LAYERS), height, width, 4), np.uint8)
        self._inbox.orphan(pixels.nbytes)
        target = self._target(width, height)
        target.use()
        for unit, folded in enumerate(upload.lists):
            folded.use(unit)
        self._program["near"] = near
        for number, camera in enumerate(cameras):
            self._program["eye"] = tuple(camera[:3, 3])
            self._program["to_screen"] = tuple((camera[:3, :3] @ lens.T).flat)
            target.clear()
            upload.triangles.render()
            for layer, (components, dtype) in enumerate(_LAYERS):
                offset = number * pixels.strides[0] + layer * pixels.strides[1]
                target.read_into(
                    self._inbox, None, components, layer, dtype=dtype, write_offset=offset
                )
        self._inbox.read_into(pixels)
        return [_view(*layers) for layers in pixels]

    def _new_target(self, width: int, height: int) -> Any:
        size, gl = (width, height), self._gl
        layers = [gl.renderbuffer(size, parts, dtype=dtype) for parts, dtype in _LAYERS]
        return gl.framebuffer(layers, gl.depth_renderbuffer(size))

    def _upload(self, mesh: Mesh) -> _Upload:
        check_mesh(mesh)
        atlas = build_atlas(mesh.textures)
        labels = np.column_stack([mesh.texture_ids, mesh.object_ids + 1])
        levels = np.dstack([atlas.starts, level_sizes(atlas.sizes)]).reshape(-1, 3)
        lists = [self._folded(rows) for rows in (labels, levels, atlas.texels[:, None])]
        corners = np.hstack([mesh.vertices, mesh.colours / np.float32(255), mesh.uvs], dtype="f4")
        content = [(self._buffer(corners), "3f 3f 2f", "position", "colour", "uv")]
        indices = self._buffer(mesh.triangles.astype(np.int32))
        triangles = self._gl.vertex_array(self._program, content, indices)
        triangles.vertices = mesh.triangles.size
        return _Upload(triangles, lists)

    def _buffer(self, array: np.ndarray) -> Any:
        return self._gl.buffer(array.tobytes() or bytes(32))  # OpenGL has no empty buffers.

    def _folded(self, rows: np.ndarray) -> Any:
        """A list of whole numbers as a square image, which may be far longer than a flat one."""
        side, components = math.isqrt(len(rows)) + 1, rows.shape[1]
        if side > self._largest:
            raise WorldloomError(
                f"a scene has {len(rows):,} texels or triangles, and {self.name} has room for "
                f"{self._largest**2:,}; shrink its textures, or use `render: {{backend: cpu}}`"
            )
        square = np.zeros((side * side, components), np.int32)
        square[: len(rows)] = rows
        image = self._gl.texture((side, side), components, square, dtype="i4")
        image.filter = self._gl.NEAREST, self._gl.NEAREST
        return image


def _view(paint: np.ndarray, depth: np.ndarray, objects: np.ndarray) -> View:
    """Every layer was cleared to 0, the one value that means the same in all their types."""
    return View(
        pixels=255 - paint,
        depth=depth.view(np.float32)[..., 0],
        objects=objects.view(np.int32)[..., 0] - 1,
        back_share=np.count_nonzero(paint[..., 3]) / paint[..., 3].size,
    )
