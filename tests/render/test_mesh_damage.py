"""Files as people save and damage them: the clean file's result, or a message."""

import codecs
import copy
import random
import re
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from tests.render.sample_files import (
    WALL,
    WALL_TRIANGLES,
    Gltf,
    halves,
    load,
    pcd,
    ply,
    reader,
    rgb_columns,
    room,
    two_texture_gltf,
    two_texture_obj,
)
from worldloom.core.errors import CorruptRunError, InputError
from worldloom.render.mesh_files import pack_mesh, unpack_mesh
from worldloom.render.scans.pcd import read_pcd


def textured_ply(layout):
    face = {"list uchar float texcoord": [[0, 0, 1, 0, 1, 1], []], "int texnumber": [0, 0]}
    data = ply(WALL, WALL_TRIANGLES, layout, face=face, comments=["TextureFile a.png"])
    return {"a.ply": data, "a.png": halves((1, 2, 3), (4, 5, 6))}


TEXT_SAMPLES = {
    "obj": two_texture_obj(),
    "gltf": {"a.gltf": two_texture_gltf().text()},
    "text ply": {"a.ply": ply(*room(), comments=["café"]).decode()},
}
BINARY_SAMPLES = {
    "glb": {"a.glb": two_texture_gltf().glb()},
    "ply": {
        "a.ply": ply(WALL, [[0, 1, 2, 3]], "binary_big_endian", vertex=rgb_columns(WALL, "float"))
    },
    "textured ply": textured_ply("binary_little_endian"),
}
SAMPLES = TEXT_SAMPLES | BINARY_SAMPLES | {"textured text ply": textured_ply("ascii")}
WAYS_TO_SAVE = {
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "cp1252": lambda text: text.encode("cp1252"),
    "tabs": lambda text: text.replace(" ", "\t").replace("\n", " \n\n").encode(),
}
ODD_WORDS = [b"-1", b"0", b"nan", b"inf", b"1e308", b"0.5", b"9" * 25, b"4000000000", b"", b"x"]
ODD_VALUES = [-1, 0, 1, 3, 2**40, 2**70, 0.5, 1e308, float("nan"), None, "x", [], {}, [0], True]


@pytest.mark.parametrize("save", WAYS_TO_SAVE)
@pytest.mark.parametrize("sample", TEXT_SAMPLES)
def test_text_gives_the_clean_result_however_it_was_saved(sample, save):
    files = TEXT_SAMPLES[sample]
    saved = {
        name: WAYS_TO_SAVE[save](data) if isinstance(data, str) else data
        for name, data in files.items()
    }
    assert pack_mesh(load(saved)) == pack_mesh(load(files))


@pytest.mark.parametrize("sample", SAMPLES)
def test_extensions_may_be_in_capitals(sample):
    name, data = next(iter(SAMPLES[sample].items()))
    shouted = {name.upper(): data} | SAMPLES[sample]
    assert pack_mesh(load(shouted)) == pack_mesh(load(SAMPLES[sample]))


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.fbx", b"", r"export it as one of \.ply"),
        ("a.glb", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("a.ply", b"<html>", "does not begin with `ply`"),
        ("a.gltf", b"<html>", "not glTF 2.0"),
        ("a.obj", b"", "holds no triangle"),
        ("a.obj", b"v 0 0 0\nf 1 2 3", "a vertex that is not among the 1"),
        ("a.ply", ply(WALL, [[0, 1, -1]]), "a vertex that is not among the 4"),
    ],
)
def test_other_contents_are_named(name, data, message):
    with pytest.raises(InputError, match=rf"{name}: .*{message}"):
        load({name: data})


@pytest.mark.parametrize("sample", BINARY_SAMPLES)
def test_a_binary_file_cut_anywhere_is_refused(sample):
    name, data = next(iter(BINARY_SAMPLES[sample].items()))
    for length in range(0, len(data), 1 + len(data) // 300):
        with pytest.raises(InputError, match=r"^a\..*copy or export it again"):
            load(BINARY_SAMPLES[sample] | {name: data[:length]})


def instanced_glb():
    gltf = Gltf(WALL, np.tile(WALL_TRIANGLES, (30_000, 1)))
    gltf.json |= {"nodes": [{"mesh": 0}] * 1000, "scenes": []}
    return gltf.glb()


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.ply", ply(WALL, WALL_TRIANGLES).replace(b"face 2", b"face 4000000000"), "limit of 50,"),
        ("a.ply", ply(WALL, WALL_TRIANGLES).replace(b"face 2", b"face 40000000"), "ends before"),
        ("a.ply", ply(WALL, WALL_TRIANGLES).replace(b"x 4", b"x 40000000"), "ends before"),
        ("a.glb", instanced_glb(), "60,000,000 triangles are more than the limit"),
    ],
    ids=["faces past the limit", "absent faces", "absent vertices", "instances"],
)
def test_absurd_counts_are_refused_without_allocating(name, data, message):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            load({name: data})
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


def test_an_enormous_texture_is_refused_from_its_header():
    with pytest.raises(InputError, match=r"texture a\.png has more than the limit"):
        load(two_texture_obj() | {"a.png": b"P6 13000 13000 255 "})


def mutated(data, draw):
    start = draw.randrange(len(data))
    end = start + draw.choice([1, 1, 4, 20])
    match draw.randrange(5):
        case 0:
            return data[:start]
        case 1:
            return data[:start] + data[end:]
        case 2:
            return data[:start] + draw.randbytes(end - start) + data[end:]
        case 3:
            lines = data.split(b"\n")
            lines[draw.randrange(len(lines))] = draw.choice(lines)
            return b"\n".join(lines)
    word = draw.choice(list(re.finditer(rb"[\w.]+", data)))
    return data[: word.start()] + draw.choice(ODD_WORDS) + data[word.end() :]


def is_refused(files):
    """Anything but a sound mesh or an InputError fails the test."""
    try:
        mesh = load(files)
    except InputError as error:
        assert str(error).startswith(next(iter(files)))
        return True
    unpack_mesh(pack_mesh(mesh))
    assert np.isfinite(mesh.vertices).all() and np.isfinite(mesh.uvs).all()
    return False


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("sample", SAMPLES)
@pytest.mark.slow
def test_fuzzed_bytes_give_a_sound_mesh_or_a_message(sample):
    files, draw = SAMPLES[sample], random.Random(sample)
    victims = [draw.choice([next(iter(files)), *files]) for _ in range(400)]
    outcomes = {is_refused(files | {name: mutated(reader(files)(name), draw)}) for name in victims}
    assert outcomes == {True, False}


def slots(tree):
    for key in tree if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from slots(tree[key])


@pytest.mark.filterwarnings("error")
def test_fuzzed_gltf_values_give_a_sound_mesh_or_a_message():
    original, draw, outcomes = two_texture_gltf(), random.Random(0), set()
    for _ in range(600):
        gltf = copy.deepcopy(original)
        holder, key = draw.choice(list(slots(gltf.json)))
        holder[key] = draw.choice(ODD_VALUES)
        outcomes.add(is_refused({"a.glb": gltf.glb()}))
    assert outcomes == {True, False}


@pytest.mark.parametrize("layout", ["ascii", "binary", "binary_compressed"])
def test_fuzzed_point_clouds_give_points_or_a_message(layout):
    data, draw, outcomes = pcd(WALL, [(1, 2, 3)] * 4, layout), random.Random(layout), set()
    for _ in range(600):
        try:
            with np.errstate(all="ignore"):
                outcomes.add(read_pcd("a.pcd", mutated(data, draw))[0].shape[1])
        except InputError as error:
            outcomes.add(str(error)[:5])
    assert outcomes == {3, "a.pcd"}


class TestPacking:
    def test_a_mesh_comes_back_whole(self):
        mesh = load(two_texture_obj())
        unnamed = vars(mesh) | {"object_names": ()}  # only fused scans are packed
        np.testing.assert_equal(vars(unpack_mesh(pack_mesh(mesh))), unnamed)

    def test_the_bytes_do_not_depend_on_the_clock_or_on_memory_order(self, monkeypatch):
        mesh = load(two_texture_obj())
        packed = pack_mesh(mesh)
        monkeypatch.setattr("time.time", lambda: 1e9)
        assert pack_mesh(replace(mesh, vertices=np.asfortranarray(mesh.vertices))) == packed

    def test_damage_is_noticed(self):
        mesh = load(two_texture_obj())
        packed = pack_mesh(mesh)
        beyond_its_vertices = pack_mesh(replace(mesh, triangles=mesh.triangles + 1))
        for data in (b"", packed[:-30], packed[:200] + b"\1" + packed[201:], beyond_its_vertices):
            with pytest.raises(CorruptRunError, match="stored mesh"):
                unpack_mesh(data)
