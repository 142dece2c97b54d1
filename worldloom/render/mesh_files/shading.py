"""Baked light for surfaces of one colour, which an unlit renderer would show as flat shapes."""

import numpy as np

# Its components differ, so that the floor and the two directions of wall get three shades.
_LIGHT = np.array([0.2, 0.55, 0.81])
_AMBIENT = 0.5
_CREASE_COSINE = np.cos(np.radians(25))


def face_normals(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Each is as long as twice its triangle's area."""
    first = vertices.take(triangles[:, 0], axis=0)
    return np.cross(
        vertices.take(triangles[:, 1], axis=0) - first,
        vertices.take(triangles[:, 2], axis=0) - first,
    )


def vertex_normals(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    corners, normals = triangles.ravel(), face_normals(vertices, triangles)
    sums = [np.bincount(corners, np.repeat(axis, 3), len(vertices)) for axis in normals.T]
    return _unit(np.stack(sums, axis=1))


def brightness(normals: np.ndarray) -> np.ndarray:
    """Both sides are lit alike, since many files wind their faces at random."""
    return _AMBIENT + (1 - _AMBIENT) * np.abs((normals * _LIGHT).sum(axis=1))


def bake_light(
    vertices: np.ndarray, triangles: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """New vertices, triangles and each vertex's brightness: smooth on curves, sharp at creases.

    Each corner on a crease gets a vertex of its own, which leaves the old vertex unused.
    """
    flat, smooth = _unit(face_normals(vertices, triangles)), vertex_normals(vertices, triangles)
    cosines = np.stack([(smooth[corner] * flat).sum(axis=1) for corner in triangles.T], axis=1)
    on_crease = np.zeros(len(vertices), dtype=bool)
    on_crease[triangles[cosines < _CREASE_COSINE]] = True
    faces, corners = np.nonzero(on_crease[triangles])
    split = triangles.copy()
    split[faces, corners] = len(vertices) + np.arange(len(faces))
    return (
        np.concatenate([vertices, vertices[triangles[faces, corners]]]),
        split,
        brightness(np.concatenate([smooth, flat[faces]])),
    )


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)
