"""Compressed glTF, written by the reference encoders, shows what the plain file shows."""

import DracoPy
import numpy as np
import pytest

from tests import needs
from tests.render.sample_files import GREEN, RED, WALL, WALL_TRIANGLES, Gltf, halves, load
from worldloom.core.errors import InputError
from worldloom.render.mesh_files import pack_mesh

UVS = np.array([[0, 1], [1, 1], [1, 0], [0, 0]], dtype=float)
TINTS = np.array([[255, 0, 0], [0, 255, 0], [0, 0, 255], [60, 60, 60]], dtype="u1")


def plain_wall():
    gltf = Gltf()
    gltf.primitive["attributes"] |= {
        "TEXCOORD_0": gltf.accessor(UVS, "f4"),
        "COLOR_0": gltf.accessor(TINTS, "u1", padding=1, normalized=True),
    }
    gltf.primitive["material"] = gltf.textured(halves(RED, GREEN))
    return gltf


def draco_wall(damage=lambda data: data):
    gltf = plain_wall()
    data = DracoPy.encode(WALL, WALL_TRIANGLES, colors=TINTS, tex_coord=UVS, compression_level=7)
    names = {0: "POSITION", 2: "COLOR_0", 3: "TEXCOORD_0"}
    ids = {names[a["attribute_type"]]: a["unique_id"] for a in DracoPy.decode(data).attributes}
    extension = {"bufferView": gltf.view(damage(data)), "attributes": ids}
    gltf.primitive["extensions"] = {"KHR_draco_mesh_compression": extension}
    gltf.json["extensionsRequired"] = ["KHR_draco_mesh_compression"]
    for accessor in gltf.json["accessors"]:
        del accessor["bufferView"]
    return gltf


def meshopt_wall(damage=lambda data: data):
    meshopt, gltf = needs.library("meshopt"), plain_wall()
    for view, rows, mode in ((0, WALL.astype("f4"), "ATTRIBUTES"), (1, WALL_TRIANGLES, "INDICES")):
        rows = rows if view == 0 else rows.astype("u4").ravel()
        packed = gltf.view(damage(meshopt.encode_gltf_buffer(rows, mode)))
        layout = {"count": len(rows), "byteStride": 2 if view else 12, "mode": mode}
        extension = {"EXT_meshopt_compression": gltf.json["bufferViews"][packed] | layout}
        gltf.json["bufferViews"][view] |= {"byteOffset": 10**6, "extensions": extension}
    gltf.json["extensionsRequired"] = ["EXT_meshopt_compression"]
    return gltf


def corners(mesh):
    """Each triangle's corners with their attributes, from its lowest corner and in its winding."""
    rows = np.hstack([mesh.vertices, mesh.uvs, mesh.colours]).round(2)[mesh.triangles].tolist()
    return sorted(min(row[i:] + row[:i] for i in range(3)) for row in rows)


def test_draco_keeps_positions_winding_colours_and_texture_coordinates():
    plain, compressed = (load({"a.glb": gltf.glb()}) for gltf in (plain_wall(), draco_wall()))
    assert corners(compressed) == corners(plain)
    np.testing.assert_equal(compressed.textures, plain.textures)


def test_meshopt_gives_the_plain_mesh():
    plain, compressed = (load({"a.glb": gltf.glb()}) for gltf in (plain_wall(), meshopt_wall()))
    assert pack_mesh(compressed) == pack_mesh(plain)


@pytest.mark.parametrize("wall", [draco_wall, meshopt_wall])
@pytest.mark.parametrize("damage", [lambda data: data[:12], lambda data: b"\0" + data[1:]])
def test_damaged_compressed_geometry_is_named(wall, damage):
    with pytest.raises(InputError, match=r"a\.glb: its \w+-compressed geometry cannot be decoded"):
        load({"a.glb": wall(damage).glb()})


def test_a_ktx2_texture_gives_the_conversion_command_or_a_plain_surface():
    gltf = plain_wall()
    gltf.json["textures"] = [{"extensions": {"KHR_texture_basisu": {"source": 0}}}]
    gltf.json["extensionsRequired"] = ["KHR_texture_basisu"]
    with pytest.raises(InputError, match=r"ktxdecompress a\.glb.*allow_missing_materials: true"):
        load({"a.glb": gltf.glb()})
    mesh = load({"a.glb": gltf.glb()}, allow_missing_materials=True)
    assert len(mesh.triangles) == 2 and not mesh.textures
