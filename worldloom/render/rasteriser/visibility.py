"""The first pass: find the nearest triangle at every pixel.

Edges are tested in homogeneous coordinates (Olano and Greer's method), so a triangle that passes
beside or behind the eye is never cut up: the near plane is one more test at each pixel.
"""

from typing import NamedTuple

import numpy as np

from worldloom.render.rasteriser.culling import (
    Box,
    Queue,
    empty_box,
    is_hidden,
    pick_span,
    queue_clusters,
    store_span,
    widen,
)
from worldloom.render.rasteriser.frame import (
    CLOSENESS,
    FACING,
    SECOND,
    THIRD,
    TILE,
    Camera,
    Canvas,
    Vector,
    dot,
    pixel_columns,
    pixel_rows,
    project,
    tiles_over,
)
from worldloom.render.rasteriser.lanes import (
    LANES,
    Floats,
    bits,
    fma,
    inlined,
    keep_stores_whole,
    kernel,
    load,
    lowest_bit,
    magnitude,
    pick,
    spread,
    store,
    table,
    where,
)
from worldloom.render.rasteriser.layout import PACKETS_PER_CLUSTER, Geometry

_FIRST = FACING + 1  # The first corner's plane, which only this pass needs.

# Edges move outwards by this share of the image's size. It outweighs float32 rounding, so that no
# pixel slips between triangles, even at a corner that many share.
_OVERLAP = 4e-7

_WIDE = 8  # Tiles. From this width on, it pays to find where each row of a triangle ends.


class Packet(NamedTuple):
    """Sixteen triangles, ready to draw."""

    planes: np.ndarray  # (16, 16) float32: `Canvas.planes`, transposed
    spans: np.ndarray  # (4, 16) int32: left, right, top and bottom tile

    @classmethod
    def empty(cls) -> "Packet":
        return cls(table(LANES), table(4, dtype=np.int32))


@kernel
def find_visible(
    geometry: Geometry, camera: Camera, queue: Queue, packet: Packet, canvas: Canvas
) -> None:
    for tile in range(tiles_over(camera.width) * tiles_over(camera.height)):
        store(canvas.closeness, tile, spread(0.0))
    queue_clusters(geometry, camera, queue)
    drawn = 0
    for band in range(len(queue.first)):
        cluster = queue.first[band]
        while cluster >= 0:
            if not is_hidden(cluster, queue, camera, canvas):
                start = cluster * PACKETS_PER_CLUSTER
                for index in range(start, start + PACKETS_PER_CLUSTER):
                    lanes = _set_up(geometry.corners, index, camera, packet)
                    while lanes:
                        lane = lowest_bit(lanes)
                        lanes &= lanes - 1
                        canvas.triangles[drawn] = index * LANES + lane
                        drawn += _draw(packet, lane, drawn, camera, canvas)
            cluster = queue.following[cluster]


@inlined
def _set_up(corners: np.ndarray, index: int, camera: Camera, packet: Packet) -> int:
    """Fill `packet`, and give the bits of the triangles that may cover a pixel."""
    a = _corner(corners, 9 * index, camera)
    b = _corner(corners, 9 * index + 3, camera)
    c = _corner(corners, 9 * index + 6, camera)
    lanes = store_span(packet.spans, 0, _screen_box(a, b, c, camera.near), camera)
    if not lanes:
        return 0

    normal = _cross(_minus(b, a), _minus(c, a))
    volume = dot(normal, a)
    scale = 1.0 / volume
    store(packet.planes, FACING, volume)
    for axis in range(3):
        store(packet.planes, CLOSENESS + axis, normal[axis] * scale)
    _store_edge(packet.planes, _FIRST, b, c, scale, camera)
    _store_edge(packet.planes, SECOND, c, a, scale, camera)
    _store_edge(packet.planes, THIRD, a, b, scale, camera)

    # Seen edge on, a triangle covers nothing, and its volume is all rounding error.
    terms = magnitude(normal[0] * a[0]) + magnitude(normal[1] * a[1]) + magnitude(normal[2] * a[2])
    return lanes & bits(magnitude(volume) > terms * 1e-6)


@inlined
def _corner(corners: np.ndarray, row: int, camera: Camera) -> Vector:
    return project(camera, load(corners, row), load(corners, row + 1), load(corners, row + 2))


@inlined
def _screen_box(a: Vector, b: Vector, c: Vector, near: float) -> Box:
    """The box around the part of each triangle that lies beyond the near plane."""
    box = _with_corner(_with_corner(_with_corner(empty_box(), a, near), b, near), c, near)
    if bits(min(min(a[2], b[2]), c[2]) < near):
        box = _with_crossing(box, a, b, near)
        box = _with_crossing(box, b, c, near)
        box = _with_crossing(box, c, a, near)
    return box


@inlined
def _with_corner(box: Box, corner: Vector, near: float) -> Box:
    scale = 1.0 / corner[2]
    return widen(box, corner[0] * scale, corner[1] * scale, corner[2] >= near)


@inlined
def _with_crossing(box: Box, start: Vector, end: Vector, near: float) -> Box:
    x, y, depth = _minus(end, start)
    along = (near - start[2]) / depth
    crosses = (start[2] < near) ^ (end[2] < near)
    return widen(box, fma(x, along, start[0]) / near, fma(y, along, start[1]) / near, crosses)


@inlined
def _store_edge(
    planes: np.ndarray, row: int, start: Vector, end: Vector, scale: Floats, camera: Camera
) -> None:
    # This is 2·(start × end), in a form that stays precise for short edges and that the triangle
    # across the edge computes to the same bits.
    total = (start[0] + end[0], start[1] + end[1], start[2] + end[2])
    a, b, c = _cross(total, _minus(end, start))
    half = scale * 0.5
    a, b, c = a * half, b * half, c * half
    reach = fma(magnitude(a), camera.width, magnitude(b) * camera.height)
    store(planes, row, a)
    store(planes, row + 1, b)
    store(planes, row + 2, fma(reach, _OVERLAP, c))


@inlined
def _minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inlined
def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inlined
def _draw(packet: Packet, lane: int, owner: int, camera: Camera, canvas: Canvas) -> bool:
    """Give `owner` the pixels where one triangle is the nearest so far; say if there were any."""
    first, second = _plane(packet, _FIRST, lane), _plane(packet, SECOND, lane)
    third, surface = _plane(packet, THIRD, lane), _plane(packet, CLOSENESS, lane)
    left, right, top, bottom = pick_span(packet.spans, 0, lane)
    gain = spread(0.0)
    for row in range(top, bottom + 1):
        y, columns = pixel_rows(row), (np.int64(left), np.int64(right))
        if right - left >= _WIDE:
            columns = _trim(_trim(_trim(columns, first, row), second, row), third, row)
        for column in range(columns[0], columns[1] + 1):
            x, tile = pixel_columns(column), row * tiles_over(camera.width) + column
            closeness, before = _at(surface, x, y), load(canvas.closeness, tile)
            # One minimum serves for four tests, since combining masks is slow without AVX-512.
            margin = min(min(_at(first, x, y), _at(second, x, y)), _at(third, x, y))
            margin = min(margin, 1 / camera.near - closeness)
            after = max(where(margin >= 0.0, closeness, 0.0), before)
            owners = where(after > before, owner, load(canvas.owners, tile))
            keep_stores_whole()
            store(canvas.closeness, tile, after)
            store(canvas.owners, tile, owners)
            gain += after - before
    if not bits(gain > 0.0):
        return False
    for coefficient in range(_FIRST):
        canvas.planes[owner, coefficient] = pick(packet.planes, coefficient, lane)
    return True


@inlined
def _trim(columns: tuple[int, int], edge: Vector, row: int) -> tuple[int, int]:
    """The first and last tile of a row, less those that lie wholly outside an edge."""
    (left, right), (a, b, c) = columns, edge
    if a == 0:
        return columns
    y = row * TILE + (TILE - 1) * (b > 0)
    crossing = int(min(right, max(left, -(b * y + c) / a / TILE)))
    return (crossing, right) if a > 0 else (left, crossing)


@inlined
def _plane(packet: Packet, row: int, lane: int) -> Vector:
    planes = packet.planes
    return pick(planes, row, lane), pick(planes, row + 1, lane), pick(planes, row + 2, lane)


@inlined
def _at(plane: Vector, x: Floats, y: Floats) -> Floats:
    return fma(plane[0], x, fma(plane[1], y, plane[2]))
