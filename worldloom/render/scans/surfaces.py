"""What both kinds of reconstruction need: Open3D, and a tidy, repeatable form of its meshes."""

from dataclasses import replace
from types import ModuleType

import numpy as np

from worldloom.core.errors import import_extra
from worldloom.render.mesh_files.parts import Part
from worldloom.render.mesh_files.shading import face_normals

_SMALLEST_PIECE = 0.02  # square metres


def load_open3d() -> ModuleType:
    return import_extra("open3d", "scans", "libegl1 libgl1 libusb-1.0-0 libgomp1")


def in_canonical_order(part: Part) -> Part:
    """Sorted by position, since Open3D's order depends on how its threads ran."""
    rows = part.vertices if part.colours is None else np.hstack([part.vertices, part.colours])
    rows, ranks = np.unique(rows + 0.0, axis=0, return_inverse=True)  # + 0.0 turns −0 into 0
    triangles = ranks.ravel()[part.triangles]
    lowest_first = (triangles.argmin(axis=1)[:, None] + np.arange(3)) % 3
    triangles = np.take_along_axis(triangles, lowest_first, axis=1)
    colours = None if part.colours is None else rows[:, 3:].astype(np.uint8)
    return Part(rows[:, :3], triangles[np.lexsort(triangles.T[::-1])], colours)


def without_specks(part: Part) -> Part:
    """Noise leaves small pieces that float in mid-air."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    if not len(part.triangles):
        return part
    ends = part.triangles[:, :2].ravel(), part.triangles[:, 1:].ravel()
    links = coo_array((np.ones(len(ends[0]), dtype=bool), ends), shape=(len(part.vertices),) * 2)
    pieces = connected_components(links, directed=False)[1][part.triangles[:, 0]]
    areas = np.linalg.norm(face_normals(part.vertices, part.triangles), axis=1) / 2
    is_large = np.bincount(pieces, areas) >= _SMALLEST_PIECE
    return replace(part, triangles=part.triangles[is_large[pieces]]).compacted()
