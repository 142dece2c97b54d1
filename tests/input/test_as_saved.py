"""Files as people save, name and type them give what the clean ones give."""

import json
import os
import unicodedata

import numpy as np
import pytest

from tests.generators.grids.test_sokoban_files import COLLECTION
from tests.generators.web.test_task_files import string
from tests.pipeline.importing.logs import conversation, imported, trainer_row
from tests.pipeline.importing.test_plain import LAKE, at, turn
from tests.render.sample_files import WALL, load, pcd, reader, two_texture_obj
from tests.render.test_scans import wall_recording
from tests.runs import make_run, rows, write_recipe
from worldloom.core.errors import InputError
from worldloom.generators import ENVIRONMENTS
from worldloom.generators.sokoban.files import read_levels
from worldloom.generators.web.tasks.files import read_tasks
from worldloom.pipeline import load_recipe
from worldloom.pipeline.planning.instance_files import read_listed
from worldloom.pipeline.recipe.bundled import bundled_recipes
from worldloom.pipeline.recipe.schema import recipe_schema
from worldloom.render.mesh_files import pack_mesh
from worldloom.render.scans.pcd import read_pcd
from worldloom.render.scans.recording import Recording
from worldloom.storage.inputs import files_among, match_inputs

NFC, NFD = (unicodedata.normalize(form, "café") for form in ("NFC", "NFD"))


@pytest.fixture(params=["utf-8-sig", "utf-16"])
def save(request):
    return lambda text: text.replace("\n", "\r\n").encode(request.param)


def write(path, data=b""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def test_counts_may_have_exponents_here_and_in_variables(tmp_path, monkeypatch):
    monkeypatch.setenv("SHAPING", "1e-5")
    monkeypatch.setenv("SEED", "10_000")
    monkeypatch.setenv("TAG", "1234e56")
    text = (
        "environments: {a: {kind: views, shaping: '${env:SHAPING}', weight: 1E1}}\n"
        "curriculum: {steps: 2.5e5}\nseed: ${env:SEED}\nname: ${env:TAG}\n"
    )
    recipe = load_recipe(write(tmp_path / "r.yaml", text.encode())).recipe
    views = recipe.environments["a"]
    assert (views.shaping, views.weight, recipe.seed, recipe.name) == (1e-5, 10, 10_000, "1234e56")
    assert recipe.curriculum.steps == 250_000
    with pytest.raises(InputError, match=r"should be a valid integer, not 2\.5"):
        load_recipe(tmp_path / "r.yaml", overrides=["curriculum.steps=25e-1"])


def test_every_choice_of_the_bundled_recipes_may_be_in_capitals(tmp_path):
    def choices(schema):
        if isinstance(schema, dict):
            yield from schema.get("enum", ())
        if isinstance(schema, dict | list):
            for part in schema.values() if isinstance(schema, dict) else schema:
                yield from choices(part)

    def shouted(tree):
        if isinstance(tree, dict):
            return {k: v if is_own(k, v) else shouted(v) for k, v in tree.items()}
        if isinstance(tree, list):
            return [shouted(value) for value in tree]
        return tree.upper() if isinstance(tree, str) and tree in known else tree

    def is_own(key, value):
        names_datasets = key == "datasets" and all(isinstance(v, str) for v in value or ())
        return names_datasets or key in ("name", "device", "command", "cluster")

    known = set(choices(recipe_schema()))
    for name in bundled_recipes():
        stored = load_recipe(name).stored | {"diagnostics": {"fields": ["prediction"]}}
        clean, loud = (load_recipe(write_recipe(tmp_path, **t)) for t in (stored, shouted(stored)))
        assert loud.stored == clean.stored and loud.document.tree != clean.document.tree


def test_the_engine_flag_keeps_the_section_of_that_engine_in_any_case(tmp_path):
    engine = {"kind": "Ray", "address": "auto"}
    path = write_recipe(tmp_path, environments={"a": "frozenlake"}, engine=engine)
    assert load_recipe(path, engine="RAY").recipe.engine.address == "auto"


def test_globs_and_folders_take_any_case_and_leave_hidden_files(tmp_path):
    folder = tmp_path / f"my {NFD} [1]"
    wanted = [str(write(folder / name)) for name in ("a b.ply", "in/B.PLY", "~c.Ply")]
    for name in ("._a b.ply", "__MACOSX/in/._B.PLY", ".trash/d.ply", "e.plyx"):
        write(folder / name)
    typed = str(folder).replace(NFD, NFC)
    assert match_inputs(f"{typed}/**/*.ply") == (str(folder), wanted)
    assert files_among(match_inputs(typed)[1], [".ply"]) == wanted
    assert match_inputs(f"{typed}/.trash/*.PLY")[1] == [f"{folder}/.trash/d.ply"]


def test_a_name_in_another_encoding_is_named(tmp_path):
    write(tmp_path / "levels" / os.fsdecode(b"caf\xe9.xsb"), COLLECTION.encode())
    with pytest.raises(InputError, match=r"caf\?\.xsb: this name is not UTF-8"):
        make_run(tmp_path, environments={"b": {"kind": "sokoban", "scenes": {"path": "levels"}}})


def test_levels_and_listed_tasks_in_a_folder_with_any_name(tmp_path, save):
    task = {"scene": "~é set/1", "instance": {"player": [1, 3], "boxes": [[2, 2]]}}
    levels = {"kind": "sokoban", "scenes": {"path": "*.xsb"}, "instances": {"path": "*.jsonl"}}
    folder = tmp_path / f"my {NFC}'s (2)"
    write(
        folder / unicodedata.normalize("NFD", "~é set.XSB"), save(COLLECTION.replace(" ", "\xa0"))
    )
    write(folder / "tâches.JSONL", save(json.dumps(task, ensure_ascii=False) + "\n\n"))
    run = make_run(folder, until="generate", environments={"b": levels}, splits={"train": 1})
    specs = {row["name"]: json.loads(row["spec"]) for row in rows(run, "scenes")}
    assert specs == {f"~é set/{d.part}": d.spec for d in read_levels(COLLECTION.encode(), "")}
    assert [json.loads(row["spec"]) for row in rows(run, "instances")] == [task["instance"]]


def test_a_level_with_tabs_is_not_passed_over():
    indented = "".join(f"\t{row}\n" for row in ("#####", "#@$.#", "#####"))
    with pytest.raises(InputError, match="line 2: a tab has no width"):
        read_levels(f"{indented}\n{COLLECTION}".encode(), "a")


def test_web_tasks(save):
    line = string(NFC, must_include=["3"])
    [clean] = read_tasks(json.dumps(line).encode(), "a", {})
    for indent, tree in ((None, line), (2, line), (2, [line])):
        text = json.dumps(tree, indent=indent, ensure_ascii=False) + "\n"
        text = text.replace("string_match", "String_Match").replace("must_include", "MUST_INCLUDE")
        assert [task[1:] for task in read_tasks(save(text), "a", {})] == [clean[1:]]


def test_materials_with_accents_and_capitals():
    clean = two_texture_obj()
    clean["walls.mtl"] = clean["walls.mtl"].replace("a.png", "-s 2 2 a.png")
    typed = clean["walls.mtl"].replace("-s 2 2 a.png", f"-S 2e0 2 my {NFC}.png")
    saved = clean | {"walls.mtl": typed, f"my {NFD}.PNG": clean["a.png"]}
    assert pack_mesh(load(saved)) == pack_mesh(load(clean))


def test_point_clouds(save):
    clean = pcd(WALL, [(1, 2, 3)] * 4, "ascii")
    np.testing.assert_equal(read_pcd("a", save(clean.decode())), read_pcd("a", clean))


def test_poses(save):
    def frames(files):
        scan = Recording("scan", reader(files), [*files])
        return [(pose, *scan.frame(number)) for number, pose in scan.poses.items()]

    clean = wall_recording()
    saved = {
        name.upper(): save(data.replace("80", "8E1") + "\n") if isinstance(data, str) else data
        for name, data in clean.items()
    }
    np.testing.assert_equal(frames(saved), frames(clean))
    with pytest.raises(InputError, match=r"pose/0\.txt: '-0,2' is not a number"):
        frames(clean | {"pose/0.txt": clean["pose/0.txt"].replace("-0.2", "-0,2")})


def test_logs(tmp_path):
    plain = LAKE | {"start": {"state": at(0, 0)}, "turns": [turn("Right", 0, 1)]}
    for kind, line in (("frozenlake", plain), ("views", trainer_row(conversation("turn_left")))):
        text = json.dumps(line, ensure_ascii=False) + "\n"
        clean = write(tmp_path / kind / "5.jsonl", text.encode())
        saved = write(tmp_path / f"{kind} {NFC}/5.JSONL", f"{text[:-1]}\r\n".encode("utf-16"))
        first, second = (
            imported(log.parent, log.parent.with_suffix(".run"), f"kind={kind}")
            for log in (clean, saved)
        )
        assert rows(first, "edges") == rows(second, "edges") != []


@pytest.mark.parametrize(
    ("kind", "instance", "message"),
    [
        ("robot_code", {"props": [{"name": "bar", "x": 120, "y": 0}]}, "props.0.x: should be less"),
        ("manipulation", {"start": {"poses": {"apple": [0.1]}}}, "start.poses.apple.0: should be"),
        ("sokoban", {"boxes": [[1, 1]], "solution": "UpUp"}, "solution: should be a valid list"),
    ],
)
def test_a_listed_task_in_other_units_or_forms_is_named(tmp_path, kind, instance, message):
    path = write(tmp_path / "a.jsonl", json.dumps({"scene": "a", "instance": instance}).encode())
    with pytest.raises(InputError, match=f"a.jsonl, line 1: instance.{message}"):
        read_listed(ENVIRONMENTS.parse(kind), [str(path)])
