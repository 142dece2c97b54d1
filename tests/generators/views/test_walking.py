"""Walkthroughs, checked against the mesh with Open3D."""

import itertools
import json

import numpy as np
import pytest

from tests import camera_oracle as oracle
from tests.needs import library, shared
from tests.runs import LAKES, make_run, rows
from worldloom.core.errors import InputError


@pytest.mark.parametrize("file", [None, "small_house.glb", "living_room.ply"])
def test_walks_are_level_smooth_and_clear_of_the_furniture(tmp_path, file):
    open3d = library("open3d")
    scenes = {"path": str(shared(f"data/scenes/{file}"))} if file else {"procedural": 1}
    views = {"kind": "views", "scenes": scenes, "instances_per_scene": 6, "image": {"size": 32}}
    curriculum = {"episodes": 6, "horizon": 20}
    run = make_run(tmp_path, environments={"v": views}, agent="walkthrough", curriculum=curriculum)
    site, nodes = run.scene(rows(run, "scenes")[0]["scene"]).site, rows(run, "nodes")
    surface = open3d.t.geometry.RaycastingScene()
    surface.add_triangles(site.mesh.vertices, site.mesh.triangles.astype(np.uint32))
    states = {node["node"]: node["state"] for node in nodes}

    def clearance(start, end, heights):
        points = [(*p[:2], z) for p in np.linspace(start, end, 11) for z in heights]
        return surface.compute_distance(np.array(points, np.float32)).numpy().min()

    walked = 0
    for _, steps in itertools.groupby(rows(run, "steps"), lambda step: step["episode"]):
        is_on_free_floor = False
        for step in [*steps][1:-1]:  # the first may level the camera, and the last answers
            (start, before), (end, after) = (
                oracle.load(states[step[e]]) for e in ("source", "target")
            )
            assert 1 <= end[2] - site.floor <= 1.7 and end[2] == start[2]
            assert json.loads(states[step["target"]])["pose"][3:5] in ([-90, 0], [-120, 0])
            assert np.degrees((before.inv() * after).magnitude()) < 30.1
            assert np.linalg.norm(end - start) < 0.501
            body = site.floor + np.array([0.35, 0.7, 1.1, 1.6])
            is_on_free_floor |= clearance(start, start, body) > 0.3
            assert clearance(start, end, body if is_on_free_floor else end[2:]) > 0.08
            walked += np.linalg.norm(end - start)
    assert walked / 6 > (0 if file == "living_room.ply" else 2)  # which has hardly any floor
    shown = [node for node in nodes if node["frame"]]
    assert sum(node["flaw"] is None for node in shown) > 0.8 * len(shown)


def test_a_turn_keeps_to_the_environments_limit(tmp_path):
    views = {"kind": "views", "scenes": {"procedural": 1}, "image": {"size": 32}}
    views |= {"instances_per_scene": 2, "actions_per_turn": 1, "ending": "arrive"}
    run = make_run(
        tmp_path, environments={"v": views}, agent="walkthrough", curriculum={"episodes": 2}
    )
    assert {(len(step["actions"]), step["error"]) for step in rows(run, "steps")} == {(1, None)}


def test_a_grid_is_refused(tmp_path):
    with pytest.raises(InputError, match="no rooms to walk through"):
        make_run(tmp_path, environments={"lakes": LAKES}, agent="walkthrough")
