"""Each parser of ours gives a sound result or its own error. `make fuzz` tries far more."""

import functools
import io
import json
import math
import random
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.agents.rewards.boards import ROOM, episode_on, reply
from tests.core.test_facts import GRID, REPRESENTATIONS, SPACE
from tests.generators.grids.test_sokoban_files import COLLECTION
from tests.generators.web.test_task_files import string
from tests.input.damage import damaged_bytes, damaged_text, damaged_tree
from tests.input.guards import no_hang
from tests.needs import library
from tests.pipeline.importing.logs import conversation, imported, trainer_row, write_lines
from tests.pipeline.importing.test_plain import LAKE, at, turn
from tests.render.sample_files import WALL, load, pcd, reader, two_texture_gltf
from tests.render.test_mesh_damage import SAMPLES
from tests.render.test_scans import wall_recording
from tests.runs import make_run
from worldloom.agents.replies import parse_reply
from worldloom.core.environment import BadActionError
from worldloom.core.errors import InputError
from worldloom.core.facts import Fact
from worldloom.core.representations import parse_facts, write_facts
from worldloom.core.util import text
from worldloom.generators import ENVIRONMENTS
from worldloom.generators.sokoban.files import read_levels
from worldloom.generators.svg.documents import clean_svg
from worldloom.generators.web.actions import parse_action
from worldloom.generators.web.tasks.files import read_tasks
from worldloom.pipeline import load_recipe
from worldloom.pipeline.recipe.bundled import bundled_recipes
from worldloom.render.mesh_files import pack_mesh, unpack_mesh
from worldloom.render.scans.pcd import read_pcd
from worldloom.render.scans.recording import Recording
from worldloom.supervision.reasoning.claims import verdicts
from worldloom.supervision.templates import fill, template_problem

RECIPE = """\
name: "rooms"
environments:
  a: &a {kind: views, shaping: 1e-5, scenes: {path: 'scans/*.ply', up: z}}
  b:
    <<: *a
    horizon: [2, 4]  # turns
splits: {test: [x]}
output: >-
  runs/${env:HOME}
datasets:
  - {kind: action_sequence, templates: ["{start} {target}"]}
"""
TASKS = [
    string("Count them", must_include=["3 |OR| three"], fuzzy_match=["a few"]),
    {"web_name": "Shop", "id": "Shop--0", "ques": "Find it", "web": "http://shop.test/"},
]
SVG = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 9 9"><style>g {fill: red}</style>'
    '<g id="a"><rect width="4" height="4" fill="url(#b)"/></g><use href="#a"/></svg>'
)
EPISODE = LAKE | {"start": {"state": at(0, 0), "image": "a.png"}, "horizon": 3, "reward": 0.5}
EPISODE |= {"turns": [turn("Right", 0, 1) | {"reply": "On", "reward": 0, "observation": "Ice"}]}

recording = functools.cache(wall_recording)
# For those whose every example makes a run.
fewer = settings(max_examples=settings.default.max_examples // 10)


def unless_refused(read, *arguments, error=InputError, **options):
    """The result, or None after the parser's own error. Anything else fails the test."""
    with no_hang(), suppress(error):
        return read(*arguments, **options)
    return None


def storable(value):
    return bool(json.dumps(value, ensure_ascii=False, allow_nan=False).encode())


@given(
    data=st.binary(max_size=40)
    | st.builds(
        str.encode, st.text("a\r\né😀"), st.sampled_from(["utf-8-sig", "utf-16", "utf-32"])
    ),
    chunk=st.integers(256, 259),
)
def test_text_is_the_same_whole_and_in_chunks(data, chunk):
    data = b"x" * 250 + data if not data.startswith((b"\xff", b"\xef")) else data + data[4:] * 30
    with mock.patch.object(text, "_CHUNK_BYTES", chunk):
        lines = unless_refused(list, text.decode_lines(io.BytesIO(data), "a"))
    whole = unless_refused(text.decode_text, data, "a")
    assert lines is None or whole is not None  # only a whole file may be Windows-1252
    if lines:
        assert lines == [line.lstrip("\ufeff") for line in whole.removesuffix("\n").split("\n")]


def check_recipe(written, **options):
    with tempfile.TemporaryDirectory() as folder, mock.patch("sys.path", [*sys.path]):
        Path(folder, "r.yaml").write_text(written)
        loaded = unless_refused(load_recipe, f"{folder}/r.yaml", **options)
    assert loaded is None or storable(loaded.stored)


@given(damaged_text(RECIPE, ["%YAML 1.3\n---\n", "\\U99999999"]))
def test_recipes_as_text(written):
    check_recipe(written)


@functools.cache
def bundled(name):
    return load_recipe(name).stored


@given(st.sampled_from([*bundled_recipes()]).flatmap(lambda name: damaged_tree(bundled(name))))
def test_recipes_with_odd_values(tree):
    check_recipe(json.dumps(tree))


@given(damaged_text("environments.a.image={size: 32, format: 'png'}"))
def test_overrides(assignment):
    check_recipe(RECIPE, overrides=[assignment])


@given(damaged_text("\n".join(map(json.dumps, TASKS))) | damaged_tree(TASKS).map(json.dumps))
def test_web_task_files(written):
    for task in unless_refused(read_tasks, written.encode(), "a", {}) or ():
        assert storable([task.task, task.url, task.checks.model_dump()])
        assert unless_refused(task.checks.pass_unjudged, "3", "http://shop.test/") is not None


@functools.cache
def scene_of(kind):
    if kind in ("manipulation", "robot_code"):
        library("mujoco")
    found = ENVIRONMENTS.parse({"kind": kind})
    return found.scene_class(found, "it", found.draw_scene(random.Random(0)).spec, None)


@pytest.mark.parametrize("kind", ["frozenlake", "sokoban", "manipulation", "robot_code"])
def test_listed_tasks(kind, tmp_path):
    scene_of(kind)  # which skips without its library
    keys = {"kind": kind, "scenes": {"procedural": 1}, "instances_per_scene": 1}
    drawn = make_run(tmp_path, "drawn", until="generate", environments={"it": keys})
    row = drawn.table("instances").to_table().to_pylist()[0]
    sample = {"scene": row["scene"].removeprefix("it/"), "instance": json.loads(row["spec"])}

    @fewer
    @given(damaged_tree(sample))
    def check(line):
        folder = tempfile.mkdtemp(dir=tmp_path)
        listed = {"it": keys | {"instances": {"path": str(write_lines(Path(folder, "a"), [line]))}}}
        played = {"agent": "random", "curriculum": {"episodes": 1, "horizon": 1}}
        run = unless_refused(make_run, folder, until="explore", environments=listed, **played)
        assert run is None or run.status()["tables"]["faults"]["rows"] == 0

    check()


@given(damaged_text(COLLECTION, ["999", "@", "+", "."]))
def test_level_files(written):
    for level in unless_refused(read_levels, written.encode(), "a") or ():
        terrain, placed = level.spec["terrain"], level.spec["level"]
        assert all(terrain[r][c] != "#" for r, c in [placed["player"], *placed["boxes"]])
        assert "".join(terrain).count("O") == len(placed["boxes"]) > 0


def check_mesh(files):
    if mesh := unless_refused(load, files):
        assert np.isfinite(unpack_mesh(pack_mesh(mesh)).vertices).all()


@given(data=st.data(), files=st.sampled_from([*SAMPLES.values()]))
def test_meshes(data, files):
    name = data.draw(st.sampled_from([next(iter(files)), *files]))
    check_mesh(files | {name: data.draw(damaged_bytes(reader(files)(name)))})


@given(damaged_tree(json.loads(two_texture_gltf().text())))
def test_gltf_with_odd_values(tree):
    check_mesh({"a.gltf": json.dumps(tree)})


@given(
    st.sampled_from(["ascii", "binary", "binary_compressed"]).flatmap(
        lambda layout: damaged_bytes(pcd(WALL, [(1, 2, 3)] * 4, layout))
    )
)
def test_point_clouds(data):
    with np.errstate(all="ignore"):
        found = unless_refused(read_pcd, "a.pcd", data)
    assert found is None or found[0].shape[1] == 3


@given(
    data=st.data(),
    name=st.sampled_from(
        ["pose/0.txt", "intrinsic/intrinsic_color.txt", "intrinsic/intrinsic_depth.txt"]
    ),
)
def test_poses_and_cameras(data, name):
    files = recording() | {name: data.draw(damaged_text(recording()[name]))}
    if scan := unless_refused(Recording, "scan", reader(files), [*files]):
        for number, pose in scan.poses.items():
            assert np.isfinite(pose).all()
            unless_refused(scan.frame, number)


def check_import(name, written, *overrides, **beside):
    with tempfile.TemporaryDirectory() as folder:
        for file, content in {name: written, **beside}.items():
            Path(folder, file).write_text(content)
        run = unless_refused(imported, f"{folder}/{name}", f"{folder}/run", *overrides)
        assert run is None or run.status()["tables"]["episodes"]["rows"] == 1


@fewer
@given(damaged_tree(EPISODE) | damaged_tree(EPISODE | {"instance": {"start": [0, 0]}, "seed": 1}))
def test_plain_logs(line):
    check_import("a.jsonl", json.dumps(line), "kind=frozenlake")


@fewer
@given(data=st.data())
def test_a_trainers_logs(data):
    row = trainer_row(conversation("turn_left", "answer(1, 2, 3, 4, 5, 6)"))
    row |= {
        key: data.draw(st.just(row[key]) | damaged_text(row[key])) for key in ("input", "output")
    }
    check_import("5.jsonl", json.dumps(data.draw(st.just(row) | damaged_tree(row))))


@fewer
@given(
    damaged_tree(
        {
            "messages": [{"role": r, "content": said} for r, said in conversation("turn_left")],
            "metrics": {"rewards": [0], "max_turns": 3, "infos": [{"scene_id": "scene0007_00"}]},
        }
    )
)
def test_an_evaluators_logs(tree):
    metrics = {"metrics.json": json.dumps(tree.get("metrics"))}
    check_import("messages.json", json.dumps(tree.get("messages")), **metrics)


@pytest.mark.parametrize(
    ("kind", "actions"),
    [
        ("views", "turn_left | answer(tx=1, 2.5, -3, 90°, 0, 1e-5)"),
        ("manipulation", "push(1, 2, 30, -4.5, 5, 60)"),
        ("robot_code", "```python\nprint(robot.grip())\n```"),
    ],
)
@given(data=st.data())
def test_actions_come_out_canonical(kind, actions, data):
    scene = scene_of(kind)
    written = data.draw(damaged_text(f"Well. <action>{actions}</action>"))
    for action in unless_refused(parse_reply, written, scene, error=BadActionError) or ():
        assert storable(action) and ("```" in action or scene.parse_action(action) == action)


@given(
    st.sampled_from(['type([3], "a\\n\\"b")', "scroll('up')", "answer(x)"]).flatmap(damaged_text)
)
def test_web_actions_come_out_canonical(written):
    if action := unless_refused(parse_action, written, error=BadActionError):
        assert parse_action(str(action)) == action


@given(damaged_text(SVG, ["&#0;", "&lt;", "<!--", "<![CDATA[", "xlink:", "<?xml version='1.0'?>"]))
def test_drawings_come_out_canonical(written):
    if svg := unless_refused(clean_svg, written, error=BadActionError):
        assert clean_svg(svg) == svg


@given(damaged_text(reply("Right|Down", observation="A box is 1 cell right of the player.")))
def test_any_reply_is_a_turn(written):
    with no_hang():
        assert math.isfinite(episode_on(ROOM, replies="world_modelling").respond(written).reward)


@given(data=st.data(), terms=st.sampled_from([GRID, SPACE]), form=st.sampled_from(REPRESENTATIONS))
def test_any_description_is_some_facts(data, terms, form):
    facts = [Fact(terms.origin, (0, 1)), Fact("box", (1, 2))]
    written = data.draw(damaged_text(write_facts(facts, terms, form), ["at (1, 2, 3)", " and "]))
    with no_hang():
        assert storable(parse_facts(written, terms, form))
        assert set(verdicts(written, [facts], terms)) <= {True, False}


@given(damaged_text("From {start}\n{hint}\nto {{there}}: {target}", ["!r", ":>9", "{}"]))
def test_a_template_that_is_accepted_can_be_filled(template):
    if template_problem(template, ["start", "target"], ["hint"]) is None:
        assert "HERE" in fill(template, {"start": "HERE", "target": "b", "hint": ""}).text
