"""A mesh rearranged for the kernels.

Neighbouring triangles form *packets* of sixteen, one to a lane, and packets form *clusters*, which
are culled as a whole.
"""

from typing import NamedTuple

import numpy as np

from worldloom.render.mesh import Mesh
from worldloom.render.rasteriser.lanes import LANES, kernel, read_only, table

PACKETS_PER_CLUSTER = 4
CLUSTER_SIZE = PACKETS_PER_CLUSTER * LANES

# Columns of `Geometry.surfaces`. Each has the value at the first corner, then how much the second
# and the third corner differ from that.
RED, GREEN, BLUE, U, V = 0, 3, 6, 9, 12
TEXTURE, OBJECT = 0, 1  # Columns of `Geometry.labels`.


class Geometry(NamedTuple):
    corners: np.ndarray  # (packets, 9, 16) float32: x, y, z of each corner in turn
    boxes: np.ndarray  # (clusters / 16, 6, 16) float32: the lowest x, y, z, then the highest
    surfaces: np.ndarray  # (triangles, 16) float32
    labels: np.ndarray  # (triangles, 2) int32
    clusters: int


def arrange(mesh: Mesh) -> Geometry:
    check_mesh(mesh)
    vertices, triangles = read_only(mesh.vertices, np.float32), read_only(mesh.triangles, np.int32)
    keys = np.empty(len(triangles), np.int64)
    _locality_keys(vertices, triangles, keys)
    order = np.sort(keys) & 0x7FFFFFFF

    clusters = -(-len(triangles) // CLUSTER_SIZE)
    geometry = Geometry(
        corners=table(clusters * PACKETS_PER_CLUSTER, 9),
        boxes=table(-(-clusters // LANES), 6),
        surfaces=table(len(triangles)),
        labels=np.stack([mesh.texture_ids[order], mesh.object_ids[order]], axis=1, dtype=np.int32),
        clusters=clusters,
    )
    geometry.corners[-PACKETS_PER_CLUSTER:] = 0  # Spare lanes hold points, which cover nothing.
    geometry.boxes[:, :3], geometry.boxes[:, 3:] = np.inf, -np.inf
    paints = np.concatenate([mesh.colours, mesh.uvs], axis=1, dtype=np.float32)
    _fill(geometry, vertices, paints, triangles.take(order, axis=0))
    return geometry


def check_mesh(mesh: Mesh) -> None:
    """Renderers trust every index, so a wrong one must stop here."""
    count = len(mesh.vertices)
    shapes = (mesh.vertices.shape, mesh.colours.shape, mesh.uvs.shape, mesh.triangles.shape[1:])
    if shapes != ((count, 3), (count, 3), (count, 2), (3,)):
        raise ValueError(f"a mesh's vertices, colours, uvs and triangles have the shapes {shapes}")
    if mesh.triangles.size and not 0 <= mesh.triangles.min() <= mesh.triangles.max() < count:
        raise ValueError("a triangle names a vertex that the mesh lacks")
    if mesh.texture_ids.max(initial=-1) >= len(mesh.textures):
        raise ValueError("a triangle names a texture that the mesh lacks")
    if not np.isfinite(mesh.vertices).all():
        raise ValueError("a vertex is not finite")


@kernel
def _locality_keys(vertices: np.ndarray, triangles: np.ndarray, keys: np.ndarray) -> None:
    """Keys that sort triangles along a Z-order curve, with a triangle's index in the low bits.

    Large triangles sort apart, since one wall would stretch the box of a cluster of small ones.
    """
    lowest, highest = 0.0, 0.0  # From the first vertex, since a scene may lie far from the origin.
    for vertex in range(len(vertices)):
        for axis in range(3):
            offset = vertices[vertex, axis] - vertices[0, axis]
            lowest, highest = min(lowest, offset), max(highest, offset)
    cells_per_metre = 1023 / max(highest - lowest, 1e-9)

    for index in range(len(triangles)):
        curve, size = 0, 0.0
        for axis in range(3):
            a = vertices[triangles[index, 0], axis]
            b = vertices[triangles[index, 1], axis]
            c = vertices[triangles[index, 2], axis]
            size = max(size, max(abs(a - b), max(abs(b - c), abs(c - a))) * cells_per_metre)
            cell = int(((a + b + c) / 3 - vertices[0, axis] - lowest) * cells_per_metre) & 1023
            # Move bit n of the cell to bit 3n.
            cell = (cell | cell << 16) & 0x030000FF
            cell = (cell | cell << 8) & 0x0300F00F
            cell = (cell | cell << 4) & 0x030C30C3
            cell = (cell | cell << 2) & 0x09249249
            curve |= cell << axis
        size_class = (size > 16) + (size > 64)
        keys[index] = size_class << 61 | curve << 31 | index


@kernel
def _fill(
    geometry: Geometry, vertices: np.ndarray, paints: np.ndarray, triangles: np.ndarray
) -> None:
    corners, boxes, surfaces, _, _ = geometry
    for index in range(len(triangles)):
        packet, lane = index // LANES, index % LANES
        group, slot = index // CLUSTER_SIZE // LANES, index // CLUSTER_SIZE % LANES
        for corner in range(3):
            vertex = triangles[index, corner]
            for axis in range(3):
                position = vertices[vertex, axis]
                corners[packet, 3 * corner + axis, lane] = position
                boxes[group, axis, slot] = min(boxes[group, axis, slot], position)
                boxes[group, 3 + axis, slot] = max(boxes[group, 3 + axis, slot], position)
            for paint in range(5):
                first = surfaces[index, 3 * paint] if corner else np.float32(0)
                surfaces[index, 3 * paint + corner] = paints[vertex, paint] - first
