"""Depth, object ids and cameras beside the Loader's episodes and transitions."""

import pickle

import numpy as np
import pytest

import worldloom
from tests.needs import library, shared
from tests.runs import LAKES, ROOMS, make_run
from worldloom import Geometry, InputError, Loader


def unprojected(geometry):
    rows, columns = np.nonzero(geometry["depth"])
    rays = np.linalg.solve(geometry["intrinsics"], [columns + 0.5, rows + 0.5, np.ones(len(rows))])
    points = np.vstack([rays * geometry["depth"][rows, columns], np.ones(len(rows))])
    return (geometry["camera_to_world"] @ points)[:3].T, geometry["objects"][rows, columns]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    rooms = ROOMS | {"image": {"size": [64, 48]}}
    homes = {"kind": "navigation", "scenes": {"procedural": 1}, "image": {"size": 32}}
    return make_run(
        tmp_path_factory.mktemp("geometry"),
        environments={"rooms": rooms, "homes": homes, "lakes": LAKES},
        splits={"train": 1},
        curriculum={"episodes": 9, "horizon": 4},
    )


def test_depth_lies_on_the_scan_as_open3d_reads_it(tmp_path):
    open3d, path = library("open3d"), shared("data/scenes/living_room.ply")
    scan = {"kind": "views", "scenes": {"path": str(path)}, "instances_per_scene": 3}
    run = make_run(tmp_path, environments={"scan": scan}, curriculum={"episodes": 3, "horizon": 4})
    surface = open3d.t.geometry.RaycastingScene()
    surface.add_triangles(open3d.t.io.read_triangle_mesh(str(path)))
    loader = Loader(run, 1, table="episodes", geometry=Geometry(), decode=True)
    views = [part for [episode] in loader for part in (episode, *episode["steps"])]
    assert len(views) == 15
    for view in views:
        assert view["geometry"]["depth"].shape == view["images"][0].shape[:2]
        points = unprojected(view["geometry"])[0].astype(np.float32)
        assert surface.compute_distance(points).numpy().max() < 0.01


def test_masks_lie_in_their_objects_boxes_before_and_after_a_transition(run):
    keys = {"table": "transitions", "environment": ["rooms", "homes"], "columns": ["scene"]}
    loader = pickle.loads(pickle.dumps(Loader(run, 4, geometry=Geometry(width=40), **keys)))
    checked = 0
    for row in (row for batch in loader for row in batch):
        furniture = run.scene(row["scene"]).spec["house"]["furniture"]
        for geometry in (row["geometry"], row["next_geometry"]):
            assert geometry["depth"].shape[1] == 40
            points, ids = unprojected(geometry)
            for id in set(ids.tolist()) - {0}:
                piece, own = furniture[id - 1], points[ids == id]
                assert geometry["categories"][id] == piece["name"]
                assert (own > np.array(piece["box"][:3]) - 0.01).all()
                assert (own < np.array(piece["box"][3:]) + 0.01).all()
                checked += 1
    assert checked > 50


def test_what_has_no_geometry_is_refused(run):
    with pytest.raises(InputError, match="'lakes' are no camera views"):
        list(Loader(run, 1, table="episodes", environment="lakes", geometry=Geometry()))
    for keys in ({"geometry": True, "table": "episodes"}, {"geometry": Geometry()}):
        with pytest.raises(InputError, match=r"geometry=worldloom.Geometry\(\), with table="):
            Loader(run, 1, **keys)
    with pytest.raises(InputError, match="whole number of pixels"):
        worldloom.Geometry(width=0)
