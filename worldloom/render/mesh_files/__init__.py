"""Users' PLY, OBJ and glTF files, read into a `Mesh`.

The readers are our own. plyfile is GPLv3 and measured 20 times slower. trimesh silently misreads
concave OBJ polygons, negative OBJ indices, and glTF's sparse accessors, triangle fans and GPU
instancing, and it loads a mesh whose texture or material library is missing.
"""

from pathlib import PurePosixPath

import numpy as np

from worldloom.core.errors import InputError
from worldloom.render.mesh import Mesh
from worldloom.render.mesh_files.gltf import read_gltf
from worldloom.render.mesh_files.obj import read_obj
from worldloom.render.mesh_files.packing import pack_mesh, unpack_mesh
from worldloom.render.mesh_files.parts import assemble
from worldloom.render.mesh_files.placement import Placement, Units, Up
from worldloom.render.mesh_files.ply import read_ply
from worldloom.render.mesh_files.refusals import NoFacesError
from worldloom.render.mesh_files.sidecars import Read, read_named

__all__ = [
    "MESH_SUFFIXES",
    "NoFacesError",
    "Units",
    "Up",
    "load_mesh",
    "pack_mesh",
    "unpack_mesh",
]

_READERS = {".ply": read_ply, ".obj": read_obj, ".glb": read_gltf, ".gltf": read_gltf}
MESH_SUFFIXES = tuple(_READERS)


def load_mesh(
    name: str,
    read: Read,
    up: Up | None = None,
    units: Units | None = None,
    allow_missing_materials: bool = False,
) -> Mesh:
    """The mesh in the file `name`, turned to Z up and scaled to metres.

    `read` gives the bytes of a path relative to the file's folder, or raises FileNotFoundError.
    It is the only way in, so files may be remote and the caller sees all that the mesh depends on.
    """
    suffix = PurePosixPath(name).suffix.lower()
    if suffix not in _READERS:
        raise InputError(
            f"{name}: this is not a mesh format that Worldloom reads; "
            f"export it as one of {', '.join(MESH_SUFFIXES)}"
        )
    reader = _READERS[suffix]
    with np.errstate(all="ignore"):  # Files hold NaN and infinity, whose triangles are dropped.
        parts = reader(name, read_named(name, read), read, allow_missing_materials)
    return assemble(name, parts, Placement(up, units, "y" if reader is read_gltf else "z"))
