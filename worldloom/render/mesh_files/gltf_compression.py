"""Decoding glTF's compressed geometry: Draco primitives and meshopt buffer views."""

import numpy as np

from worldloom.core.errors import import_extra
from worldloom.render.mesh_files.gltf_schema import Meshopt
from worldloom.render.mesh_files.refusals import check_point_count, damaged


def decode_draco(name: str, data: memoryview) -> tuple[dict[int, np.ndarray], np.ndarray]:
    """The attributes by their Draco ids, and the triangles."""
    import DracoPy

    try:
        mesh = DracoPy.decode(bytes(data))
        attributes = {each["unique_id"]: np.asarray(each["data"]) for each in mesh.attributes}
        return attributes, np.reshape(mesh.faces, (-1, 3))
    except Exception as error:  # DracoPy's errors share no base class
        raise damaged(name, "its Draco-compressed geometry cannot be decoded") from error


def decode_meshopt(name: str, data: memoryview, view: Meshopt) -> memoryview:
    """The plain bytes of a buffer view."""
    meshopt = import_extra("meshopt", "meshopt")
    check_point_count(name, view.count * view.byte_stride // 12)
    try:
        rows = meshopt.decode_gltf_buffer(
            bytes(data), view.count, view.byte_stride, view.mode, view.filter
        )
    except (ValueError, RuntimeError) as error:
        raise damaged(name, "its meshopt-compressed geometry cannot be decoded") from error
    return memoryview(rows.tobytes())
