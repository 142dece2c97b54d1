"""ScanNet's instance labels, which lie beside a scan."""

import re
from typing import TypeVar

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from worldloom.core.errors import InputError
from worldloom.core.util.text import decode_text
from worldloom.render.mesh import Mesh
from worldloom.render.mesh_files.placement import Placement
from worldloom.render.mesh_files.ply import ply_points
from worldloom.render.mesh_files.ply_tables import parse_ply
from worldloom.render.mesh_files.refusals import damaged
from worldloom.render.mesh_files.sidecars import Read, find_companion

_SCAN = re.compile(r"(.+)_vh_clean(?:_2)?\.ply", re.IGNORECASE)
# After a scan's id: a mesh, and the names that its segments and its instances may have.
_LABELLED_MESHES = (
    ("_vh_clean.ply", ("_vh_clean.segs.json",), ("_vh_clean.aggregation.json",)),
    (
        "_vh_clean_2.ply",
        ("_vh_clean_2.0.010000.segs.json", "_vh_clean_2.segs.json", ".segs.json"),
        (".aggregation.json", "_vh_clean_2.aggregation.json", "_vh_clean.aggregation.json"),
    ),
)

M = TypeVar("M", bound=BaseModel)


class _Segments(BaseModel):
    of_vertices: list[int] = Field(alias="segIndices")


class _Instance(BaseModel):
    label: str
    segments: list[int]


class _Aggregation(BaseModel):
    instances: list[_Instance] = Field(alias="segGroups")


def read_instances(
    name: str, read: Read, mesh: Mesh, placement: Placement
) -> tuple[np.ndarray, list[str]] | None:
    """Each triangle's instance or -1, and each instance's label. None if the scan has no labels."""
    scan = _SCAN.fullmatch(name)
    for ending, segment_files, instance_files in _LABELLED_MESHES if scan else ():
        assert scan is not None
        segments = _first(_Segments, [scan[1] + end for end in segment_files], read)
        aggregation = segments and _first(_Aggregation, [scan[1] + e for e in instance_files], read)
        if segments and aggregation and (data := find_companion(scan[1] + ending, read)):
            points, _ = ply_points(name, parse_ply(name, data))
            if len(points) != len(segments.of_vertices):
                raise InputError(
                    f"{name}: its labels are for {len(segments.of_vertices):,} vertices, but "
                    f"{scan[1]}{ending} has {len(points):,}; download both files again"
                )
            instances = aggregation.instances
            owner = {s: number for number, each in enumerate(instances) for s in each.segments}
            owners = np.array([owner.get(segment, -1) for segment in segments.of_vertices])
            return _of_triangles(mesh, placement.apply(points), owners), [
                i.label for i in instances
            ]
    return None


def _first(model: type[M], paths: list[str], read: Read) -> M | None:
    for path in paths:
        if (data := find_companion(path, read)) is not None:
            try:
                return model.model_validate_json(decode_text(data, path))
            except ValidationError as error:
                first = error.errors()[0]
                place = ".".join(map(str, first["loc"]))
                raise damaged(path, f"{place} {first['msg'].lower()}".strip()) from error
    return None


def _of_triangles(mesh: Mesh, points: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Labels go by position, since the mesh may be the finer scan, and its vertices are reordered.

    A triangle that joins two instances belongs to neither, or it would stretch a box.
    """
    from scipy.spatial import KDTree  # slow to import

    is_finite = np.isfinite(points).all(axis=1)
    corners = owners[is_finite][KDTree(points[is_finite]).query(mesh.vertices)[1]][mesh.triangles]
    return np.where((corners == corners[:, :1]).all(axis=1), corners[:, 0], -1)
