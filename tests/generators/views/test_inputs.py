import json
import shutil

import pytest

from tests.needs import library, shared
from tests.render import sample_files
from tests.room_files import write_room
from tests.runs import make_run, rows
from worldloom import InputError
from worldloom.generators.views.inputs import find_scenes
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
@pytest.mark.slow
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
        write_room(tmp_path / f"scans/{scan}/{scan}_vh_clean_2.ply", seed, 1 + seed / 5)
        (tmp_path / f"scans/{scan}/{scan}_vh_clean_2.labels.ply").write_text("never read")
    write_room(tmp_path / "scans/scene0001_00/scene0001_00_vh_clean.ply", 7, 1.4)
    write_room(tmp_path / "scans/copies/renamed.ply", 8, 1.2)
    keys = recipe(tmp_path / "scans/*", splits={"train": ["scene0001"], "test": ["scene0000_01"]})
    scenes = {scene["name"]: scene for scene in rows(make_run(tmp_path, **keys), "scenes")}
    assert {name: scene["split"] for name, scene in scenes.items()} == {
        "copies/renamed": "test",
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
    assert findings.missing_inputs and not findings.problems
    assert findings.rows["frames", "not replayable"]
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


def test_copies_share_a_split_and_other_rooms_do_not(tmp_path):
    for number in range(3):
        original = write_room(tmp_path / f"scans/room{number}.ply", 1, scale=1 + number / 5)
        write_room(tmp_path / f"scans/repainted{number}.ply", 2, scale=1 + number / 5)
        write_room(original.with_stem(f"room{number}_semantic"), 3, scale=1 + number / 5)
    splits = {"train": ["room0"], "validation": ["room1"], "test": ["room2"]}
    run = make_run(tmp_path, **recipe(tmp_path / "scans/*", splits=splits))
    assert {scene["name"]: scene["split"] for scene in rows(run, "scenes")} == {
        f"{name}{number}": split
        for name in ("room", "repainted")
        for number, split in enumerate(splits)
    }


@pytest.mark.parametrize(
    ("scenes", "copies"),
    [
        (["00800-TEE/TEE.basis.glb"], ["00800-TEE/TEE.semantic.glb"]),
        (["17D/17D.glb"], ["17D/17D_semantic.ply"]),
        (["17D/matterport_mesh/be/be.obj"], ["17D/region_segmentations/region0.ply"]),
        (["a/mesh.ply"], ["a/habitat/mesh_semantic.ply", "a/habitat/mesh_preseg_semantic.ply"]),
        (["a/mesh_aligned_0.05.ply"], ["a/mesh_aligned_0.05_semantic.ply"]),
        (["a/mesh.refined.v2.obj"], ["a/labels.instances.annotated.v2.ply"]),
        (["Hall.ply", "raw/b.ply"], ["Hall.Labels.PLY", "labels/b.ply"]),
        (["a/mesh.ply", "b/mesh_semantic.ply", "annotated/c.ply"], []),
        (["room.ply", "room_instance_2.ply", "seminar.ply", "instance.ply"], []),
    ],
)
def test_a_labelled_copy_is_left_out_if_its_original_is_there(tmp_path, scenes, copies):
    for path in (tmp_path / name for name in scenes + copies):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    assert find_scenes([str(tmp_path)]) == sorted(str(tmp_path / name) for name in scenes)


def test_a_run_that_holds_a_labelled_copy_resumes(tmp_path, monkeypatch):
    write_room(tmp_path / "scans/room.ply", 1)
    write_room(tmp_path / "scans/room_semantic.ply", 2)
    keys = recipe(tmp_path / "scans")
    with monkeypatch.context() as patch:
        patch.setattr("worldloom.generators.views.inputs.without_labelled_copies", list)
        make_run(tmp_path, **keys)
    run = make_run(tmp_path, **keys | {"curriculum": {"episodes": 8, "rounds": 2}})
    assert len(rows(run, "scenes")) == 2 and run.status()["complete"]


def write_textured_room(folder, texture):
    vertices, quads = sample_files.room()
    lines = ["mtllib room.mtl", "usemtl wall", "vt 0 0\nvt 4 0\nvt 4 4\nvt 0 4"]
    lines += [f"v {x} {y} {z}" for x, y, z in vertices]
    lines += [f"f {a}/1 {b}/2 {c}/3 {d}/4" for a, b, c, d in quads + 1]
    (folder / "maps").mkdir(parents=True)
    (folder / "maps/wall.png").write_bytes(sample_files.halves((200, 0, 0), (0, 200, 200)))
    (folder / "room.mtl").write_text(f"newmtl wall\nmap_Kd {texture}")
    (folder / "room.obj").write_text("\n".join(lines))
    return folder / "room.obj"


def test_a_texture_is_found_in_another_letter_case(tmp_path):
    run = make_run(tmp_path, **recipe(write_textured_room(tmp_path / "scans", "Maps\\WALL.png")))
    findings = verify(run.url, workers=1)
    assert findings.ok and findings.rows["frames", "replayed"]


def test_a_mesh_with_a_missing_material_runs_and_verifies_when_allowed(tmp_path):
    room = write_room(tmp_path / "room.ply", 1)
    room.write_text(room.read_text().replace("element", "comment TextureFile a.png\nelement", 1))
    keys = recipe(room)
    with pytest.raises(InputError, match="allow_missing_materials: true"):
        make_run(tmp_path, **keys)
    keys["environments"]["scans"]["scenes"]["allow_missing_materials"] = True
    findings = verify(make_run(tmp_path, **keys).url, workers=1)
    assert findings.ok and findings.rows["frames", "replayed"]
