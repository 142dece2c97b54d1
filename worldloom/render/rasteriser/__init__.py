"""The CPU renderer: colour, depth and object ids, with no display, OpenGL or compiler.

`layout` and `textures` prepare a mesh once. For each view, `culling` queues its clusters from front
to back, `visibility` finds the nearest triangle at every pixel, and `shading` colours each pixel
once. All three work on sixteen clusters, triangles or pixels at a time, through `lanes`.
"""

import threading
from typing import NamedTuple

import numpy as np

from worldloom.render.camera import NEAR, Intrinsics
from worldloom.render.mesh import Mesh
from worldloom.render.rasteriser.culling import Queue
from worldloom.render.rasteriser.frame import TILE, Camera, Canvas
from worldloom.render.rasteriser.layout import arrange
from worldloom.render.rasteriser.shading import shade
from worldloom.render.rasteriser.textures import build_atlas
from worldloom.render.rasteriser.visibility import Packet, find_visible


class View(NamedTuple):
    pixels: np.ndarray  # (H, W, 4) uint8: colour and a spare byte, which encoders read with no copy
    depth: np.ndarray  # (H, W) float32: metres along the camera's Z; 0 where nothing was hit
    objects: np.ndarray  # (H, W) int32; -1 where nothing was hit
    back_share: float  # of all pixels, those that show a triangle wound clockwise

    @property
    def colour(self) -> np.ndarray:
        """(H, W, 3) uint8; white where nothing was hit."""
        return self.pixels[..., :3]


class Rasteriser:
    """Renders one mesh. It reuses its working memory, so threads take turns."""

    def __init__(self, mesh: Mesh) -> None:
        self._geometry = arrange(mesh)
        self._atlas = build_atlas(mesh.textures)
        self._queue = Queue.for_geometry(self._geometry)
        self._packet = Packet.empty()
        self._canvas = Canvas.empty(0, 0)
        self._lock = threading.Lock()

    def render(
        self, camera_to_world: np.ndarray, intrinsics: Intrinsics, *, near: float = NEAR
    ) -> View:
        """What the camera sees from `near` metres on. The arrays are new, and the caller's."""
        camera = Camera.at(camera_to_world, intrinsics, near)
        width, height = camera.width, camera.height
        if not (width > 0 and height > 0 and near > 0):
            raise ValueError(f"cannot render {width}×{height} pixels with the near plane at {near}")
        rows, columns = -(-height // TILE), -(-width // TILE)
        # As three arrays, glibc would hand their memory back after each view, and pay for it again.
        images = np.empty((3, rows * TILE, columns * TILE), np.int32)
        colour, depth, objects = images[0], images[1].view(np.float32), images[2]
        with self._lock:
            if len(self._canvas.closeness) < rows * columns:
                self._canvas = Canvas.empty(rows * columns, len(self._geometry.surfaces))
            geometry, canvas = self._geometry, self._canvas
            find_visible(geometry, camera, self._queue, self._packet, canvas)
            backs = shade(geometry, self._atlas, canvas, width, height, colour, depth, objects)
        colour, depth, objects = (
            np.ascontiguousarray(image[:height, :width]) for image in (colour, depth, objects)
        )
        return View(colour[..., None].view(np.uint8), depth, objects, backs / (width * height))
