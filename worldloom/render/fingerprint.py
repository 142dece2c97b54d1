"""Hashes of a scene's geometry, which copies of the scene share.

They are made from moments of the surface, so they do not depend on colours, vertex order,
triangulation, position or rotation. The moments are rounded, to absorb the error of text formats
and compression.
"""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from worldloom.core.seeds import stable_id
from worldloom.render.mesh import Mesh

Samples = Iterator[tuple[np.ndarray, np.ndarray]]  # points and their weights

# Changing a constant moves users' scenes between splits.
_STEP = 0.02  # 1% of a length
_MARGIN = 0.1  # of a step
_LEAST_VARIANCE = 1e-3  # of the total; keeps the moments of a flat scene finite
_CHUNK = 100_000
# Barycentric points and weights that integrate any cubic over a triangle exactly.
_NODES = np.array([[1 / 3] * 3, [0.6, 0.2, 0.2], [0.2, 0.6, 0.2], [0.2, 0.2, 0.6]])
_WEIGHTS = np.array([-27, 25, 25, 25]) / 48


class Fingerprint(NamedTuple):
    """A lossy copy may round a moment the other way, and then shares only an alias."""

    key: str
    aliases: list[str]  # `key`, and the keys that a slightly different geometry would have


def mesh_fingerprint(mesh: Mesh) -> Fingerprint:
    """Equal for meshes with the same surface."""

    def samples() -> Samples:
        for start in range(0, len(mesh.triangles), _CHUNK):
            a, b, c = corners = mesh.vertices[mesh.triangles[start:][:_CHUNK].T].astype(float)
            areas = np.linalg.norm(np.cross(b - a, c - a), axis=1) / 2
            yield np.tensordot(_NODES, corners, 1).reshape(-1, 3), np.outer(_WEIGHTS, areas).ravel()

    return _fingerprint(samples(), origin=mesh.vertices[0])


def cloud_fingerprint(points: np.ndarray) -> Fingerprint:
    """Equal for clouds with the same points, which are in metres."""
    chunks = np.array_split(points, len(points) // _CHUNK + 1)
    return _fingerprint(((each, np.ones(len(each))) for each in chunks), origin=points[0])


def _fingerprint(samples: Samples, origin: np.ndarray) -> Fingerprint:
    """From the total weight, the principal variances and two measures of skewness."""
    moments = np.zeros((4, 4, 4))  # of (1, x, y, z), so all those up to the third order
    for points, weights in samples:
        rows = np.column_stack([np.ones(len(points)), points - origin])
        moments += np.stack([(rows.T * (weights * column)) @ rows for column in rows.T])
    total = moments[0, 0, 0]
    mean = moments[0, 0, 1:] / total
    variances, axes = np.linalg.eigh(moments[0, 1:, 1:] / total - np.outer(mean, mean))
    variances += _LEAST_VARIANCE * variances.sum()
    whiten = (axes / np.sqrt(variances)).T @ np.column_stack([-mean, np.eye(3)])
    skew = np.einsum("ia,jb,kc,abc->ijk", whiten, whiten, whiten, moments / total)
    features = [*np.log([total, *variances]), np.linalg.norm(skew), np.linalg.norm(skew.trace())]
    steps = [float(feature) / _STEP for feature in features]
    nearby = [sorted({round(step - _MARGIN), round(step + _MARGIN)}) for step in steps]
    return Fingerprint(_key(map(round, steps)), [*map(_key, itertools.product(*nearby))])


def _key(steps: Iterable[int]) -> str:
    return f"shape-{stable_id(*steps)}"
