"""Past a limit the refusal needs little memory, and within one no text makes a parser hang."""

import struct
import zlib

import pytest

from tests.agents.rewards.boards import ROOM, episode_on
from tests.core.test_facts import GRID
from tests.input.guards import memory_capped, no_hang
from tests.needs import ROOT
from tests.pipeline.importing.logs import conversation, imported, trainer_row, write_trainer_log
from tests.render.sample_files import (
    WALL,
    WALL_TRIANGLES,
    Gltf,
    load,
    pcd,
    ply,
    png,
    two_texture_obj,
)
from tests.render.test_mesh_damage import instanced_glb
from tests.runs import make_run
from worldloom.agents.rules import Rules
from worldloom.core.environment import BadActionError
from worldloom.core.errors import InputError
from worldloom.core.facts import Fact
from worldloom.core.util import text
from worldloom.generators.sokoban.files import read_levels
from worldloom.generators.web.actions import parse_action
from worldloom.pipeline import load_recipe
from worldloom.pipeline.importing import images as pictures
from worldloom.pipeline.recipe import document
from worldloom.render.mesh_files import refusals
from worldloom.render.scans.pcd import read_pcd
from worldloom.storage import inputs, lines
from worldloom.supervision.reasoning.claims import verdicts


def aliased(first, levels, form="[{}]"):
    """Each level holds the one before it nine times."""
    later = (f"a{n}: &a{n} " + form.format(", ".join([f"*a{n - 1}"] * 9)) for n in range(1, levels))
    return "\n".join([f"a0: &a0 {first}", *later])


def sparse_file(path, size):
    with path.open("wb") as file:
        file.write(b'{"a": "' + b"x" * 300)
        file.truncate(size)
    return path


def vast_png(side):
    """A header that promises this many pixels each way."""
    data = png([[(0, 0, 0)]])
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


def test_the_cap_holds():
    with pytest.raises(MemoryError), memory_capped():
        bytearray(2_000_000_000)  # more than the process could free meanwhile


RECIPES = {
    "bytes": ("#" * 1_000_001, "limit of 1,000,000 bytes"),
    "values": ("a: [" + "1," * 499_000 + "]", "limit of 20,000 values"),
    "depth": ("a: " + "[" * 900_000, "limit of 32 levels"),
    "aliases": (aliased("x", 12), "limit of 20,000 values"),
    "merges": (aliased("{}", 12, "{{<<: [{}]}}"), "limit of 20,000 values"),
    "a merge of itself": ("a: &a {<<: {<<: *a}}", "limit of 32 levels"),
    "aliases of a long text": (aliased("x" * 100_000, 5), "limit of 10,000,000 characters"),
    "references with no end": ("a: " + "${env:x" * 40_000, "unknown key"),
    "rounds": ("from: a\ncurriculum: {rounds: 1e9}", "equal to 100000"),
    "a frame": ("environments: {a: {kind: views, image: {size: 1e5}}}", "equal to 4096"),
}


@pytest.mark.parametrize("case", RECIPES)
def test_recipes(case, tmp_path):
    written, message = RECIPES[case]
    (tmp_path / "r.yaml").write_text(written)
    load_recipe("quickstart")  # libraries reserve much memory as they load
    with pytest.raises(InputError, match=message), memory_capped():
        load_recipe(tmp_path / "r.yaml")


def empty_gltf():
    gltf = Gltf()
    sparse = {"count": 1, "values": {"bufferView": 0}}
    sparse["indices"] = {"bufferView": 1, "componentType": 5123}
    gltf.json["accessors"][0] |= {"bufferView": None, "count": 140_000_000, "sparse": sparse}
    return gltf.glb()


MESHES = {
    "ply": (
        {"a.ply": ply(WALL, WALL_TRIANGLES).replace(b"face 2", b"face 50000001")},
        "limit of 50,000,000",
    ),
    "instances": ({"a.glb": instanced_glb()}, "limit of 50,000,000"),
    "rows of zeros": ({"a.glb": empty_gltf()}, "no data for 140,000,000 rows"),
    "texture": (two_texture_obj() | {"a.png": vast_png(12_001)}, "limit of 144,000,000 pixels"),
}


@pytest.mark.parametrize("case", MESHES)
def test_meshes(case):
    files, message = MESHES[case]
    with pytest.raises(InputError, match=message), memory_capped():
        load(files)


def test_an_obj_is_refused_before_it_is_parsed(monkeypatch):
    monkeypatch.setattr(refusals, "MAX_TRIANGLES", 5_000_000)  # a tenth, to keep the file small
    data = b"v 0 0 0" + b"\nf 1 1 1" * 5_000_001
    with pytest.raises(InputError, match="5,000,001 triangles"), memory_capped(100):
        load({"a.obj": data})


@pytest.mark.parametrize("declared", [48, 528_000_001])
def test_compressed_points_are_unpacked_only_as_far_as_the_header_says(declared):
    header = b"".join(pcd(WALL, None, "binary_compressed").partition(b"compressed\n")[:2])
    packed = b"\0\0" + b"\xe0\xff\0" * 2_000_000  # 528 MB of zeros
    with memory_capped(), pytest.raises(InputError, match=r"a\.pcd: .*compressed points"):
        read_pcd("a.pcd", header + struct.pack("<II", len(packed), declared) + packed)


def test_a_vast_file_is_refused_unread(tmp_path):
    sparse_file(tmp_path / "a.xsb", inputs.MOST_BYTES + 1)
    levels = {"kind": "sokoban", "scenes": {"path": "a.xsb"}}
    with pytest.raises(InputError, match=r"a\.xsb is larger than the limit of 8,"):
        make_run(tmp_path, environments={"levels": levels})


def test_a_line_with_no_end(tmp_path):
    path = str(sparse_file(tmp_path / "a.jsonl", 10**10))
    with pytest.raises(InputError, match="line 1: it is longer than"), memory_capped():
        list(lines.json_lines(path))


@pytest.mark.parametrize("depth", [101, 100_000])
def test_nested_json(depth):
    assert lines.parse_json("[" * 100 + "]" * 99 + ", []]", "a")
    with pytest.raises(InputError, match="line 1: this JSON is nested more"), memory_capped():
        lines.parse_json("[" * depth + "]" * depth, "a")


def test_a_level_whose_counts_expand():
    with pytest.raises(InputError, match="larger than 64 by 64"), memory_capped():
        read_levels(b"@" + b"999#" * 1_000_000, "a")


def test_a_logs_vast_picture_is_left_out(tmp_path):
    (tmp_path / "a.png").write_bytes(vast_png(12_000))
    with pytest.raises(pictures.LostImageError, match="too_large"), memory_capped():
        pictures.read_image(str(tmp_path / "a.png"))


def test_a_long_reply_is_a_malformed_turn():
    episode, reply = episode_on(ROOM), "<action>" + "Right|" * 5_000_000 + "</action>"
    with memory_capped():
        assert "may have at most 50000" in episode.respond(reply).error


def test_a_model_that_repeats_itself_is_read_without_a_hang(tmp_path):
    facts = [Fact("player", (0, 1)), Fact("box", (1, 2))]
    *said, _, shown = conversation("turn_left")
    row = trainer_row([*said, ("assistant", "<action>" * 100_000), shown])
    log = write_trainer_log(tmp_path, row)
    with no_hang():
        assert imported(log, tmp_path / "run").status()["tables"]["steps"]["rows"] == 1
        assert not any(verdicts("the box is above, " * 1000, [facts], GRID))
        with pytest.raises(BadActionError):
            parse_action("click(1)" + "\n" * 200_000 + "x")


def test_the_manual_states_the_limits():
    manual = (ROOT / "docs/reference/input.md").read_text()
    limits = [
        *(document.MOST_BYTES, document.MOST_VALUES, document.MOST_CHARACTERS, document.MOST_DEPTH),
        *(refusals.MAX_TRIANGLES, refusals.MAX_POINTS, refusals.MAX_IMAGE_PIXELS),
        *(inputs.MOST_BYTES, lines.MOST_DEPTH, text.LONGEST_LINE, Rules().longest_reply),
    ]
    assert [limit for limit in limits if f" {limit:,} " not in manual] == []
