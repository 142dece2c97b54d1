import json
import shutil

import pytest

from tests.needs import library, shared
from tests.room_files import write_room
from tests.runs import make_run, rows
from worldloom import InputError
from worldloom.pipeline import verify


def recipe(path, **keys):
    scans = {"kind": "views", "scenes": {"path": str(path)}, "instances_per_scene": 2}
    environments = {"scans": scans | {"image": {"size": 48}}}
    return {"environments": environments, "curriculum": {"episodes": 8}} | keys


@pytest.mark.parametrize(
    "path",
    [
        "scenes/living_room.ply",
        "scenes/small_house.glb",
        "scenes/room_scan1.pcd",
        "rgbd/living_room",
    ],
)
def test_real_scenes_run_and_verify(tmp_path, monkeypatch, path):
    if not path.endswith((".ply", ".glb")):
        library("open3d")
    monkeypatch.setenv("WORLDLOOM_CACHE", str(tmp_path / "cache"))
    datasets = [{"kind": kind, "samples": 4} for kind in ("path_to_view", "view_planning")]
    keys = recipe(shared(f"data/{path}"), datasets=datasets, curriculum={"episodes": 24})
    run = make_run(tmp_path, **keys)
    findings = verify(run.url, workers=1)
    assert [scene["split"] for scene in rows(run, "scenes")] == ["train"]
    assert findings.ok and findings.rows["samples", "replayed"] == 8
    assert not findings.reasons


def test_a_recording_is_fused_once(tmp_path, monkeypatch):
    library("open3d")
    monkeypatch.setenv("WORLDLOOM_CACHE", str(tmp_path / "cache"))
    first = make_run(tmp_path, "first", **recipe(shared("data/rgbd/living_room")))
    shutil.copytree(shared("data/rgbd/living_room"), tmp_path / "elsewhere/living_room")
    monkeypatch.setattr("worldloom.generators.views.inputs.mesh_from_rgbd", None)
    assert make_run(tmp_path, "second", **recipe(tmp_path / "elsewhere/*")).digest == first.digest


def test_scannets_layout_gives_one_scene_a_scan_and_one_split_a_room(tmp_path):
    for seed, scan in enumerate(["scene0000_00", "scene0000_01", "scene0001_00"]):
        write_room(tmp_path / f"scans/{scan}/{scan}_vh_clean_2.ply", seed)
        (tmp_path / f"scans/{scan}/{scan}_vh_clean_2.labels.ply").write_text("never read")
    write_room(tmp_path / "scans/scene0001_00/scene0001_00_vh_clean.ply", 7)
    keys = recipe(tmp_path / "scans/*", splits={"train": ["scene0001"], "test": ["scene0000_01"]})
    scenes = {scene["name"]: scene for scene in rows(make_run(tmp_path, **keys), "scenes")}
    assert {name: scene["split"] for name, scene in scenes.items()} == {
        "scene0000_00": "test",
        "scene0000_01": "test",
        "scene0001_00": "train",
    }
    assert json.loads(scenes["scene0001_00"]["spec"])["file"] == "scene0001_00_vh_clean.ply"

    keys["splits"] = {"train": ["scene0000_00"], "test": ["scene0000_01"]}
    with pytest.raises(InputError, match=r"cannot be in test.* is in train"):
        make_run(tmp_path, "clash", **keys)
    keys["splits"] = {"test": ["scene0001_0"]}
    with pytest.raises(InputError, match="no scene 'scene0001_0'; did you mean 'scene0001_00'"):
        make_run(tmp_path, "typo", **keys)


def test_inputs_are_pinned_by_content_and_may_move(tmp_path):
    folder = tmp_path / "my scans [é]"
    room = write_room(folder / "Room.PLY", 1)
    first = make_run(tmp_path, **recipe(folder / "*.PLY"))
    original = room.read_bytes()

    write_room(room, 2)
    with pytest.raises(InputError, match=r"recipe.yaml:\d+: .*Room.PLY has changed"):
        make_run(tmp_path, **recipe(folder / "*.PLY"))
    findings = verify(first.url, workers=1)
    assert findings.ok and findings.rows["frames", "not replayable"]
    assert findings.rows["edges", "replayed"] and not findings.rows["frames", "replayed"]

    room.write_bytes(original)
    folder.rename(tmp_path / "moved")
    assert make_run(tmp_path, **recipe(tmp_path / "moved/*.PLY")).digest == first.digest
    assert not verify(first.url, workers=1).reasons


def test_a_new_file_joins_at_the_next_round_and_a_lost_one_is_refused(tmp_path):
    old = write_room(tmp_path / "scans/old.ply", 1)
    keys = recipe(tmp_path / "scans/*.ply", splits={"train": 1})
    make_run(tmp_path, **keys)
    write_room(tmp_path / "scans/new.ply", 2)
    run = make_run(tmp_path, **keys | {"curriculum": {"episodes": 8, "rounds": 2}})
    played = {(episode["round"], episode["scene"]) for episode in rows(run, "episodes")}
    assert played == {(1, "scans/old"), (2, "scans/old"), (2, "scans/new")}
    old.unlink()
    with pytest.raises(InputError, match=r"no longer matches .*old.ply"):
        make_run(tmp_path, **keys | {"curriculum": {"episodes": 8, "rounds": 3}})


def test_a_bad_mesh_is_named_and_can_be_mended(tmp_path):
    room = write_room(tmp_path / "room.ply", 1, scale=1000)
    keys = recipe(room)
    with pytest.raises(InputError, match=r"room.ply.*units: mm"):
        make_run(tmp_path, **keys)
    keys["environments"]["scans"]["scenes"]["units"] = "MM"
    assert make_run(tmp_path, **keys).status()["complete"]
