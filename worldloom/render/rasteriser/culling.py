"""Which clusters are worth drawing, and in what order."""

from typing import NamedTuple

import numpy as np

from worldloom.render.rasteriser.frame import Camera, Canvas, project, tiles_over
from worldloom.render.rasteriser.lanes import (
    LANES,
    Floats,
    Ints,
    Mask,
    bits,
    float_bits,
    floor,
    inlined,
    load,
    lowest_bit,
    pick,
    spread,
    store,
    table,
    to_ints,
    where,
)
from worldloom.render.rasteriser.layout import Geometry

Box = tuple[Floats, Floats, Floats, Floats]  # left, right, top, bottom, in pixels

FAR_AWAY = 1e30
_MARGIN = 0.01  # Pixels; more than rounding moves a projected point.
_BANDS = 256  # Of depth: 16 to each doubling, from 1/16 m on.


class Queue(NamedTuple):
    """The clusters in view, as one linked list for each band of depth."""

    first: np.ndarray  # (bands,) int32: a cluster, or -1
    following: np.ndarray  # (clusters,) int32: the next cluster of the band, or -1
    spans: np.ndarray  # (clusters / 16, 5, 16) int32: left, right, top and bottom tile, and band
    closeness: np.ndarray  # (clusters / 16, 16) float32: 1/depth of the nearest corner

    @classmethod
    def for_geometry(cls, geometry: Geometry) -> "Queue":
        groups = len(geometry.boxes)
        return cls(
            np.empty(_BANDS, np.int32),
            np.empty(geometry.clusters, np.int32),
            table(groups, 5, dtype=np.int32),
            table(groups),
        )


@inlined
def queue_clusters(geometry: Geometry, camera: Camera, queue: Queue) -> None:
    for band in range(_BANDS):
        queue.first[band] = -1
    for group in range(len(geometry.boxes)):
        in_view = _measure_group(geometry.boxes, group, camera, queue)
        in_view &= (1 << min(geometry.clusters - group * LANES, LANES)) - 1
        while in_view:
            lane = lowest_bit(in_view)
            in_view &= in_view - 1
            cluster, band = group * LANES + lane, pick(queue.spans, 5 * group + 4, lane)
            queue.following[cluster] = queue.first[band]
            queue.first[band] = cluster


@inlined
def _measure_group(boxes: np.ndarray, group: int, camera: Camera, queue: Queue) -> int:
    """Note where sixteen clusters fall on the screen, and give the bits of those that may show."""
    box = empty_box()
    nearest = spread(FAR_AWAY)
    sides = spread(0)  # One bit for each side of the frustum that some corner is within.
    for corner in range(8):
        x, y, depth = project(
            camera,
            load(boxes, 6 * group + 3 * (corner & 1)),
            load(boxes, 6 * group + 3 * (corner >> 1 & 1) + 1),
            load(boxes, 6 * group + 3 * (corner >> 2) + 2),
        )
        sides = where(x + depth >= 0.0, sides | 1, sides)
        sides = where(y + depth >= 0.0, sides | 2, sides)
        sides = where(x <= depth * camera.width, sides | 4, sides)
        sides = where(y <= depth * camera.height, sides | 8, sides)
        sides = where(depth >= camera.near, sides | 16, sides)
        nearest = min(nearest, depth)
        scale = 1.0 / depth
        box = widen(box, x * scale, y * scale, depth >= camera.near)

    cut = nearest < camera.near
    box = widen(box, spread(-FAR_AWAY), spread(-FAR_AWAY), cut)
    box = widen(box, spread(FAR_AWAY), spread(FAR_AWAY), cut)
    on_screen = store_span(queue.spans, 5 * group, box, camera)
    nearest = max(nearest, camera.near)
    band = (float_bits(nearest) >> 19) - ((127 - 4) << 4)
    store(queue.spans, 5 * group + 4, min(max(band, 0), _BANDS - 1))
    store(queue.closeness, group, 1.0 / nearest)
    return on_screen & bits(sides == 31)


@inlined
def is_hidden(cluster: int, queue: Queue, camera: Camera, canvas: Canvas) -> bool:
    """Whether every pixel that the cluster could cover already shows something nearer."""
    group, lane = cluster // LANES, cluster % LANES
    left, right, top, bottom = pick_span(queue.spans, 5 * group, lane)
    closeness = pick(queue.closeness, group, lane)
    for row in range(top, bottom + 1):
        start = row * tiles_over(camera.width)
        farthest = spread(FAR_AWAY)
        for tile in range(start + left, start + right + 1):
            farthest = min(farthest, load(canvas.closeness, tile))
        if bits(farthest <= closeness):
            return False
    return True


@inlined
def empty_box() -> Box:
    return spread(FAR_AWAY), spread(-FAR_AWAY), spread(FAR_AWAY), spread(-FAR_AWAY)


@inlined
def widen(box: Box, x: Floats, y: Floats, counts: Mask) -> Box:
    left, right, top, bottom = box
    return (
        where(counts, min(x, left), left),
        where(counts, max(x, right), right),
        where(counts, min(y, top), top),
        where(counts, max(y, bottom), bottom),
    )


@inlined
def store_span(spans: np.ndarray, row: int, box: Box, camera: Camera) -> int:
    """Store the boxes' tiles in four rows, and give the bits of those that hold a pixel centre."""
    left, right = _pixels_between(box[0], box[1], camera.width)
    top, bottom = _pixels_between(box[2], box[3], camera.height)
    store(spans, row, left >> 2)
    store(spans, row + 1, right >> 2)
    store(spans, row + 2, top >> 2)
    store(spans, row + 3, bottom >> 2)
    return bits((left <= right) & (top <= bottom))


@inlined
def pick_span(spans: np.ndarray, row: int, lane: int) -> tuple[int, int, int, int]:
    return (
        pick(spans, row, lane),
        pick(spans, row + 1, lane),
        pick(spans, row + 2, lane),
        pick(spans, row + 3, lane),
    )


@inlined
def _pixels_between(low: Floats, high: Floats, size: int) -> tuple[Ints, Ints]:
    first = min(max(floor(low + (1 - _MARGIN)), 0.0), size)
    last = min(max(floor(high + _MARGIN), -1.0), size - 1)
    return to_ints(first), to_ints(last)
