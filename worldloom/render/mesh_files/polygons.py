"""Polygons cut into triangles, keeping their winding."""

import numpy as np

from worldloom.render.mesh_files.refusals import check_triangle_count

# Cutting ears takes quadratic time or worse; a polygon with more corners than this is fanned.
_MOST_CORNERS_TO_CLIP = 1000


def triangulate(
    name: str, vertices: np.ndarray, corners: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Triangles as positions in `corners`, and the polygon that each one came from.

    `corners` holds the vertex indices of all polygons in a row, and `sizes` how many each has.
    """
    yields = np.maximum(sizes - 2, 0)
    check_triangle_count(name, int(yields.sum()))
    if (sizes == 3).all():
        return np.arange(len(corners)).reshape(-1, 3), np.arange(len(sizes))
    starts, first_triangles = np.cumsum(sizes) - sizes, np.cumsum(yields) - yields
    polygons = np.repeat(np.arange(len(sizes)), yields)
    hubs = starts[polygons]
    seconds = hubs + np.arange(len(polygons)) - first_triangles[polygons] + 1
    triangles = np.stack([hubs, seconds, seconds + 1], axis=1)

    # A fan that spills out of a concave polygon has a triangle facing the other way.
    a, b, c = vertices[corners[triangles].T]
    normals = np.cross(b - a, c - a)
    facing = np.stack([np.bincount(polygons, axis, len(sizes)) for axis in normals.T], axis=1)
    for polygon in np.unique(polygons[(normals * facing[polygons]).sum(axis=1) < 0]):
        start, size, first = starts[polygon], sizes[polygon], first_triangles[polygon]
        if size <= _MOST_CORNERS_TO_CLIP:
            outline = _flattened(vertices[corners[start : start + size]], facing[polygon])
            triangles[first : first + size - 2] = start + np.array(_clip_ears(outline))
    return triangles, polygons


def _flattened(points: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """The outline as complex numbers, running counter-clockwise."""
    axis = int(np.argmax(np.abs(normal)))
    return points[:, (axis + 1) % 3] + 1j * np.sign(normal[axis]) * points[:, (axis + 2) % 3]


def _clip_ears(outline: np.ndarray) -> list[list[int]]:
    left = list(range(len(outline)))
    triangles, misses = [], 0
    while len(left) > 3 and misses < len(left):
        if _starts_with_ear(outline[left]):
            triangles.append(left[:3])
            del left[1]
            misses = 0
        else:
            left.append(left.pop(0))
            misses += 1
    # More than one triangle is left only if the outline crosses itself.
    return triangles + [[left[0], left[i], left[i + 1]] for i in range(1, len(left) - 1)]


def _starts_with_ear(outline: np.ndarray) -> bool:
    a, b, c = outline[:3]
    if _turn(a, b, c) < 0:
        return False
    others = outline[(outline != a) & (outline != b) & (outline != c)]
    inside = (_turn(a, b, others) >= 0) & (_turn(b, c, others) >= 0) & (_turn(c, a, others) >= 0)
    return not inside.any()


def _turn(start: complex, end: complex, points: np.ndarray) -> np.ndarray:
    """Positive for points on the left of the line."""
    return ((end - start).conjugate() * (points - start)).imag
