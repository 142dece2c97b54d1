"""Files with the quirks of older exporters give the same mesh as a tidy file."""

import json
import struct

import numpy as np
import pytest

from tests.render.sample_files import (
    BLUE,
    RED,
    WALL,
    WALL_TRIANGLES,
    Gltf,
    halves,
    load,
    normals,
    ply,
    two_texture_gltf,
    two_texture_obj,
)
from worldloom.core.errors import AbsentSceneError, InputError
from worldloom.render.mesh import NO_TEXTURE
from worldloom.render.mesh_files import load_mesh, pack_mesh


@pytest.mark.parametrize(
    ("file", "tidy", "quirk"),
    [
        ("walls.obj", "o right", "f 1 2\no right"),
        ("walls.obj", "v 4 0 2\n", "v 4,0 0,0 2,0\nv -1.#IND00 1.#QNAN0 -nan(ind)\n"),
        ("walls.obj", "3/4\n", "3/4\x1a"),
        ("walls.obj", "usemtl second", 'usemtl "Second"'),
        ("walls.obj", "walls.mtl", "name before renaming.mtl"),
        ("walls.mtl", "Kd 0 0 0", "Kd spectral white.rfl\nKd xyz 0,5 0,5 0,5"),
        ("walls.mtl", "a.png", "a.png -bm 0.5 -clamp off"),
        ("walls.mtl", "a.png", "-bm 1 \\\n  a.png\nmap_Ks C:\\maps\\"),
        ("walls.mtl", "a.png", "C:\\Users\\me\\maps\\old wall.png"),
        ("walls.mtl", "a.png", "maps/old%20wall.png"),
    ],
)
def test_obj(file, tidy, quirk):
    files = two_texture_obj()
    assert tidy in files[file]
    odd = files | {file: files[file].replace(tidy, quirk), "maps/old wall.png": files["a.png"]}
    assert pack_mesh(load(odd)) == pack_mesh(load(files))


@pytest.mark.parametrize(
    ("tidy", "quirk"),
    [
        (b"element vertex", b"Created by Blender3D 247, source file: \nelement vertex"),
        (b"ascii 1.0", b"ascii"),
        (b"vertex_indices", b"vertex_ids"),
        (b"2.0", b"2,0"),
        (b"3 0 2 3\n", b"3 0 2 3\n\0"),
    ],
)
def test_ply(tidy, quirk):
    data = ply(WALL, WALL_TRIANGLES)
    assert tidy in data
    odd = load({"a.ply": data.replace(tidy, quirk)})
    assert pack_mesh(odd) == pack_mesh(load({"a.ply": data}))


@pytest.mark.parametrize("strips", [[[3, 0, 2, 1]] * 2, [[3, 0, 2, -1, 3, 0, 2, 1, -1], [0, 1, 2]]])
def test_triangle_strips_keep_their_winding(strips):
    data = ply(WALL, strips, "binary_little_endian").replace(b"element face", b"element tristrips")
    assert normals(load({"a.ply": data})).tolist() == [[0, -2, 0]] * 4


def test_gltf_placeholders_count_as_absent():
    gltf = two_texture_gltf()
    tidy = pack_mesh(load({"a.glb": gltf.glb()}))
    gltf.json["nodes"][0] |= {"matrix": [], "children": None, "extensions": None}
    gltf.json["materials"][0]["emissiveTexture"] = {"index": -1}
    gltf.json["materials"][0]["pbrMetallicRoughness"]["baseColorFactor"] = [1, 1, 1]
    gltf.json["images"][0]["uri"] = None
    gltf.json |= {"scene": -1, "extensionsRequired": ["CESIUM_RTC"]}
    assert pack_mesh(load({"a.glb": gltf.glb()})) == tidy


@pytest.mark.parametrize("extension", ["KHR_techniques_webgl", "KHR_technique_webgl"])
def test_a_custom_shaders_diffuse_texture_is_shown(extension):
    gltf = two_texture_gltf()
    tidy = pack_mesh(load({"a.glb": gltf.glb()}))
    gltf.json["extensionsRequired"] = [extension]
    gltf.json["materials"] = [
        {"extensions": {extension: {"values": {"u_diffuse": {"index": index}}}}}
        if extension == "KHR_techniques_webgl"
        else {"values": {"shininess": [256], "diffuse": [index]}}
        for index in range(2)
    ]
    assert pack_mesh(load({"a.glb": gltf.glb()})) == tidy


@pytest.mark.parametrize(
    "files",
    [
        {"a.gltf": json.dumps({"scene": "main", "meshes": {"box": {}}})},
        {"a.glb": struct.pack("<4sIIII", b"glTF", 1, 20, 0, 0)},
    ],
)
def test_gltf_1_gives_the_conversion_command(files):
    with pytest.raises(InputError, match=r"this is glTF 1\.0; .*gltf-pipeline -i a\.gl"):
        load(files)


def incomplete_files():
    """Each has two walls, and says how many triangles keep a texture."""
    obj, gltf = two_texture_obj(), two_texture_gltf()
    gltf.primitive["material"] = gltf.textured("gone.png")
    walls = np.vstack([WALL, WALL + 2]), np.vstack([WALL_TRIANGLES, WALL_TRIANGLES + 4])
    face = {"list uchar float texcoord": [[0, 0, 1, 0, 1, 1]] * 4, "int texnumber": [0, 0, 1, 1]}
    names = ["TextureFile a.png", "TextureFile gone.png"]
    return [
        ({"walls.obj": obj["walls.obj"]}, 0),
        ({name: data for name, data in obj.items() if name != "a.png"}, 2),
        (obj | {"a.png": b"damaged"}, 2),
        (obj | {"walls.mtl": "newmtl first\nmap_Kd a.png"}, 2),
        ({"a.glb": gltf.glb()}, 2),
        ({"a.ply": ply(*walls, face=face, comments=names), "a.png": halves(RED, BLUE)}, 2),
        ({"a.ply": ply(*walls, comments=names)}, 0),
    ]


@pytest.mark.parametrize(("files", "textured"), incomplete_files())
def test_a_missing_material_names_the_key_that_loads_the_mesh(files, textured):
    with pytest.raises(InputError, match="`allow_missing_materials: true` under `scenes`"):
        load(files)
    mesh = load(files, allow_missing_materials=True)
    assert len(mesh.triangles) == 4 and (mesh.texture_ids != NO_TEXTURE).sum() == textured
    assert mesh.colours.min() > 100


def test_the_key_excuses_neither_missing_geometry_nor_a_changed_texture():
    with pytest.raises(InputError, match=r"its buffer data\.bin is missing"):
        load({"a.gltf": Gltf().text("data.bin")}, allow_missing_materials=True)

    def read(path):
        if path == "a.png":
            raise AbsentSceneError("a.png has changed")
        return two_texture_obj()[path].encode()

    with pytest.raises(AbsentSceneError):
        load_mesh("walls.obj", read, allow_missing_materials=True)
