"""A `Mesh` as bytes, for caches: an .npz with no pickles, the same bytes for the same mesh."""

import io
import zipfile

import numpy as np

from worldloom.core.errors import CorruptRunError
from worldloom.render.mesh import NO_TEXTURE, Mesh

_ARRAYS = ("vertices", "triangles", "colours", "uvs", "texture_ids", "object_ids")


def pack_mesh(mesh: Mesh) -> bytes:
    """Serialise a mesh, to the same bytes on every machine."""
    arrays = {name: getattr(mesh, name) for name in _ARRAYS}
    arrays |= {f"texture{index}": texture for index, texture in enumerate(mesh.textures)}
    packed = io.BytesIO()
    # Left uncompressed and undated, since zlib's output differs between its builds.
    with zipfile.ZipFile(packed, "w") as archive:
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.save(member, np.ascontiguousarray(array), allow_pickle=False)
    return packed.getvalue()


def unpack_mesh(data: bytes) -> Mesh:
    """Read a mesh that `pack_mesh` wrote."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:

            def array(name: str) -> np.ndarray:
                return np.load(io.BytesIO(archive.read(f"{name}.npy")), allow_pickle=False)

            textures = range(len(archive.namelist()) - len(_ARRAYS))
            mesh = Mesh(
                **{name: array(name) for name in _ARRAYS},
                object_names=(),
                textures=tuple(array(f"texture{index}") for index in textures),
            )
    except (zipfile.BadZipFile, EOFError, KeyError, ValueError, RuntimeError) as error:
        raise CorruptRunError(f"a stored mesh cannot be read: {error}") from error
    if not _is_consistent(mesh):
        raise CorruptRunError("a stored mesh cannot be read: its arrays do not fit together")
    return mesh


def _is_consistent(mesh: Mesh) -> bool:
    """Compiled renderers index these arrays unchecked, and stored runs may come from anyone."""
    vertices, triangles = mesh.vertices.size // 3, mesh.triangles.size // 3
    layouts = [
        (mesh.vertices, np.float32, (vertices, 3)),
        (mesh.triangles, np.int32, (triangles, 3)),
        (mesh.colours, np.uint8, (vertices, 3)),
        (mesh.uvs, np.float32, (vertices, 2)),
        (mesh.texture_ids, np.int32, (triangles,)),
        (mesh.object_ids, np.int32, (triangles,)),
        *((texture, np.uint8, (*texture.shape[:2], 3)) for texture in mesh.textures),
    ]
    return bool(
        all(a.size and a.dtype == dtype and a.shape == shape for a, dtype, shape in layouts)
        and 0 <= mesh.triangles.min() <= mesh.triangles.max() < vertices
        and NO_TEXTURE <= mesh.texture_ids.min() <= mesh.texture_ids.max() < len(mesh.textures)
    )
