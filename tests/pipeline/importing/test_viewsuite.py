import json
import re

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from tests.pipeline.importing.logs import verified, write_lines
from tests.room_files import write_room
from tests.runs import LAKES, make_run, rows
from worldloom.core.errors import InputError
from worldloom.generators.views.motion import Rig
from worldloom.pipeline import export
from worldloom.render.camera import matrix_pose, pose_error

SPLITS = {"train": ["scene0001_00"], "validation": ["scene0002_00"], "test": ["scene0003_00"]}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("viewsuite")
    for number in (1, 2, 3):
        write_room(folder / "scans" / f"scene000{number}_00_vh_clean.ply", number, 1 + number / 5)
    return folder


def rooms_run(folder, name, until="generate", **keys):
    rooms = {"kind": "views", "scenes": {"path": "scans"}, "image": {"size": 32}, **keys}
    plan = {"splits": SPLITS, "agent": "expert", "curriculum": {"episodes": 4}}
    return make_run(folder, name, until, environments={"rooms": rooms}, **plan)


@pytest.fixture(scope="module")
def drawn(folder):
    run = rooms_run(folder, "drawn", instances_per_scene=4)
    export(run, "viewsuite", folder / "suite")
    return run


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def tasks(run):
    return sorted((row["scene"], row["split"], row["spec"]) for row in rows(run, "instances"))


def published_line(scene="scene0001_00", actions=("q", "move_forward")):
    """From (2, 2, 1.5), a left turn of 30° and half a metre ahead. The start is off the grid."""

    def view(position, angles):
        matrix = np.eye(4)
        matrix[:3, :3] = Rotation.from_euler("xyz", angles, degrees=True).as_matrix()
        matrix[:3, 3] = position
        return {"c2w_extrinsics": matrix.round(6).tolist()}

    start, target = view((2, 2, 1.5), (-95, 2, 4)), view((1.75, 2.433013, 1.5), (-90, 0, 30))
    detail = {"init_view": start, "target_view": target}
    return {"scene_id": scene, "gt_action_seq": list(actions), "image_detail": detail}


def test_exported_tasks_read_back_the_same(folder, drawn):
    files = {"path": "suite/interactive_view_planning_*.jsonl"}
    run = rooms_run(folder, "read", until=None, instances=files)
    assert len(tasks(drawn)) == 12
    assert tasks(run) == tasks(drawn)
    assert all(
        episode["success"] for episode in rows(run, "episodes") if episode["split"] == "train"
    )
    verified(run)


@pytest.mark.parametrize(("split", "scene"), [("train", 1), ("dev", 2), ("test", 3)])
def test_just_one_option_of_each_choice_is_right(folder, drawn, split, scene):
    suite = folder / "suite"
    planning, to_view, to_path = (
        {line["sample_id"]: line for line in lines_of(suite / f"{task}_{split}.jsonl")}
        for task in ("interactive_view_planning", "path_to_view", "view_to_path")
    )
    assert {line["scene_id"] for line in planning.values()} == {f"scene000{scene}_00"}
    assert to_view.keys() == to_path.keys() <= planning.keys()
    for id, line in to_path.items():
        detail = planning[id]["image_detail"]
        start, target = (
            matrix_pose(np.array(detail[view]["c2w_extrinsics"]))
            for view in ("init_view", "target_view")
        )
        reaches = {}
        for letter, actions in re.findall(r"^([A-D])\. (.*)$", line["prompt"], re.M):
            end = Rig().follow(Rig().load(start), actions.split(", "))
            metres, degrees = pose_error(end, target)
            reaches[letter] = metres <= 0.5 and degrees <= 30
        assert [letter for letter in "ABCD" if reaches[letter]] == [line["gt_answer"]]
        options = to_view[id]["image_path"][2:]
        assert options["ABCD".index(to_view[id]["gt_answer"])] == detail["target_view"]["path"]
        for found in (line, to_view[id]):
            assert found["prompt"].count("<image>") == len(found["image_path"])
            assert {Image.open(suite / path).format for path in found["image_path"]} == {"PNG"}


def test_a_published_line_is_snapped_and_its_file_pinned(folder):
    file = write_lines(folder / "own.jsonl", [published_line(), published_line("scene0009_00")])
    run = rooms_run(folder, "own", instances={"path": "own.jsonl"})
    (instance,) = (json.loads(row["spec"]) for row in rows(run, "instances"))
    assert instance["start"] == [2, 2, 1.5, -90, 0, 0]
    assert instance["solution"] == ["turn_left", "move_forward"]
    assert run.status()["shortfalls"] == {"listed instances": {"rooms": 1}}
    write_lines(file, [published_line()])
    with pytest.raises(InputError, match=r"instances\.path: .*own\.jsonl is new or has changed"):
        rooms_run(folder, "own", instances={"path": "own.jsonl"})


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (published_line(actions="eess"), "`gt_action_seq` does not lead to the target"),
        (published_line(actions=["jump"]), "'jump' in `gt_action_seq` is not an action"),
        (published_line(actions=[]), "the line has no `gt_action_seq`"),
        (
            published_line() | {"image_detail": {}},
            "the line has no matrix at `image_detail.init_view",
        ),
        (published_line("scene0001_01"), "there is no scene 'scene0001_01'"),
    ],
)
def test_an_unfit_line_is_named(folder, line, message):
    write_lines(folder / "unfit.jsonl", [line])
    with pytest.raises(InputError, match=re.escape(f"unfit.jsonl, line 1: {message}")):
        rooms_run(folder, "unfit", instances={"path": "unfit.jsonl"})


def test_other_kinds_list_instances_too_but_have_no_viewsuite_export(tmp_path):
    lakes = LAKES | {"scenes": {"procedural": 1}}
    first = make_run(tmp_path, "first", "generate", environments={"lakes": lakes})
    with pytest.raises(InputError, match="'lakes' is not of the kind `views`"):
        export(first, "viewsuite", tmp_path / "suite")
    name, spec = rows(first, "scenes")[0]["name"], rows(first, "instances")[0]["spec"]
    listing = {"lakes": lakes | {"instances": {"path": "tasks.jsonl"}}}
    write_lines(tmp_path / "tasks.jsonl", [{"scene": name, "instance": {}}])
    with pytest.raises(InputError, match="line 1: this is no task"):
        make_run(tmp_path, "second", "generate", environments=listing)
    write_lines(tmp_path / "tasks.jsonl", [{"scene": name, "instance": json.loads(spec)}])
    second = make_run(tmp_path, "second", "generate", environments=listing)
    assert [row["spec"] for row in rows(second, "instances")] == [spec]
