"""What the stages of one render share: the camera, and the buffers between them."""

from typing import NamedTuple

import numpy as np

from worldloom.render.camera import Intrinsics
from worldloom.render.rasteriser.lanes import Floats, fma, inlined, lane_numbers, table, to_floats

TILE = 4  # A tile is 4×4 pixels, one to a lane.

Vector = tuple[Floats, Floats, Floats]

# Columns of `Canvas.planes`. A plane is (a, b, c), with the value a·x + b·y + c at a pixel. These
# give 1/depth, and the barycentric weights of the second and the third corner over depth.
CLOSENESS, SECOND, THIRD = 0, 3, 6
FACING = 9  # Positive for a triangle that shows its back.


class Camera(NamedTuple):
    eye: tuple[float, float, float]
    # These take a world offset from the eye to (column·depth, row·depth, depth).
    to_x: tuple[float, float, float]
    to_y: tuple[float, float, float]
    to_depth: tuple[float, float, float]
    near: float
    width: int
    height: int

    @classmethod
    def at(cls, camera_to_world: np.ndarray, intrinsics: Intrinsics, near: float) -> "Camera":
        width, height, fx, fy, cx, cy = intrinsics
        right, down, forward, eye = np.asarray(camera_to_world, float)[:3].T.tolist()
        # Half a pixel less puts the pixels' centres at whole numbers.
        to_x = [float(fx * r + (cx - 0.5) * f) for r, f in zip(right, forward, strict=True)]
        to_y = [float(fy * d + (cy - 0.5) * f) for d, f in zip(down, forward, strict=True)]
        rows = (tuple(eye), tuple(to_x), tuple(to_y), tuple(forward))
        return cls(*rows, float(near), int(width), int(height))  # type: ignore[arg-type]


class Canvas(NamedTuple):
    """Which triangle each pixel shows. Tiles go row by row."""

    closeness: np.ndarray  # (tiles, 16) float32: 1/depth, or 0 for nothing
    owners: np.ndarray  # (tiles, 16) int32: a row of `planes`, where there is something
    planes: np.ndarray  # (triangles, 16) float32: a row for each triangle that won a pixel
    triangles: np.ndarray  # (triangles,) int32: which triangle each of those rows is

    @classmethod
    def empty(cls, tiles: int, triangles: int) -> "Canvas":
        closeness, owners = table(tiles), table(tiles, dtype=np.int32)
        return cls(closeness, owners, table(triangles), np.empty(triangles, np.int32))


@inlined
def project(camera: Camera, x: Floats, y: Floats, z: Floats) -> Vector:
    """World points as (column·depth, row·depth, depth)."""
    offset = (x - camera.eye[0], y - camera.eye[1], z - camera.eye[2])
    return dot(offset, camera.to_x), dot(offset, camera.to_y), dot(offset, camera.to_depth)


@inlined
def dot(a: Vector, b: Vector) -> Floats:
    return fma(a[0], b[0], fma(a[1], b[1], a[2] * b[2]))


@inlined
def tiles_over(pixels: int) -> int:
    return (pixels + TILE - 1) // TILE


@inlined
def pixel_columns(tile_column: int) -> Floats:
    return to_floats((lane_numbers() & 3) + tile_column * TILE)


@inlined
def pixel_rows(tile_row: int) -> Floats:
    return to_floats((lane_numbers() >> 2) + tile_row * TILE)
