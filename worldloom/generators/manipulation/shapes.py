"""MuJoCo's solids as triangles, wound anticlockwise from outside."""

import functools
from typing import NamedTuple

import numpy as np

from worldloom.generators.houses.surfaces import grid_triangles

_SIDES = 20


class Shape(NamedTuple):
    """It fills the cube from -1 to 1."""

    vertices: np.ndarray
    normals: np.ndarray
    triangles: np.ndarray


@functools.cache
def box() -> Shape:
    faces = []
    for normal, up in zip(np.eye(3), np.roll(np.eye(3), 1, axis=0), strict=True):
        for out in (normal, -normal):
            right = np.cross(up, out)
            corners = [out + across * right + rise * up for rise in (-1, 1) for across in (-1, 1)]
            faces.append(np.array(corners))
    triangles = [grid_triangles(2, 2).reshape(-1, 3) + 4 * face for face in range(6)]
    normals = np.repeat([face.mean(axis=0) for face in faces], 4, axis=0)
    return Shape(np.concatenate(faces), normals, np.concatenate(triangles))


@functools.cache
def cylinder() -> Shape:
    """Each rim is there twice, with the normal of the cap and with that of the side."""
    profile = [(0, -1), (1, -1), (1, -1), (1, 1), (1, 1), (0, 1)]
    return _turned(np.array(profile), np.repeat([(0, -1), (1, 0), (0, 1)], 2, axis=0))


@functools.cache
def sphere() -> Shape:
    latitudes = np.linspace(-np.pi / 2, np.pi / 2, _SIDES // 2 + 1)
    profile = np.stack([np.cos(latitudes), np.sin(latitudes)], axis=1)
    return _turned(profile, profile)


def _turned(profile: np.ndarray, normals: np.ndarray) -> Shape:
    """Rows of (radius, height), from the bottom up, swept around z."""
    angles = np.linspace(0, 2 * np.pi, _SIDES + 1)

    def swept(rows: np.ndarray) -> np.ndarray:
        return np.array([(r * np.cos(a), r * np.sin(a), z) for r, z in rows for a in angles])

    triangles = grid_triangles(len(profile), len(angles)).reshape(-1, 3)
    return Shape(swept(profile), swept(normals), triangles)
