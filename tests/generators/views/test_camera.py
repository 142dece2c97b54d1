"""How the camera is held at a start, and the shape of its images."""

import io
import json
import random
from collections import Counter

import numpy as np
import pytest
from PIL import Image
from pydantic import ValidationError

from tests.needs import library
from tests.runs import make_run, rows
from tests.scenes import make_scene
from worldloom.core.abilities import ORDINARY
from worldloom.generators import ENVIRONMENTS
from worldloom.generators.views.poses import state_of
from worldloom.pipeline import export, verify
from worldloom.render.camera import pose_matrix
from worldloom.report import write_report


def held(count, end="start", **settings):
    """The heights, tilts and rolls of one end of some instances."""
    scene = make_scene("views", seed=3, image={"size": 32}, **settings)
    cameras = np.array([pose_matrix(i[end]) for i in scene.draw_instances(random.Random(0), count)])
    right, down, forward, heights = cameras[:, 2].T
    assert len(heights) == count
    return heights, np.degrees(np.arcsin(forward)).round(), np.degrees(np.arctan2(right, -down))


def test_starts_are_unrolled_at_eye_height_and_look_up_level_and_down_alike():
    heights, tilts, rolls = held(90)
    assert heights.min() >= 1 and heights.max() <= 1.7 and np.allclose(rolls, 0)
    counts = Counter(tilts)
    assert set(counts) == {-30, 0, 30} and min(counts.values()) > 20


@pytest.mark.parametrize("snap, most_roll", [(True, 0.1), (False, 17)])
def test_targets_stray_only_a_little_further(snap, most_roll):
    heights, tilts, rolls = held(40, "target", snap=snap)
    assert heights.min() > 0.59 and heights.max() < 2.11
    assert np.abs(tilts).max() <= 45 and np.abs(rolls).max() < most_roll


def test_the_recipe_says_how_starts_are_held():
    heights, tilts, _ = held(6, start={"height": 0.4, "tilt": 0})
    assert set(heights) == {0.4} and set(tilts) == {0}
    _, _, rolls = held(20, start={"tilt": 0, "roll": 30})
    assert set(rolls.round()) == {-30, 0, 30}


def test_appeal_tells_starts_from_ordinary_and_odd_views():
    scene = make_scene("views", seed=3, image={"size": 32})
    x, y, *_ = next(scene.draw_instances(random.Random(0), 1))["start"]
    scene.site.has_room = lambda *position: True

    def appeal(*actions):
        return scene.appeal(state_of(scene.rig.follow((x, y, 1.5, -90.0, 0.0, 0.0), actions)))

    assert appeal() == appeal("look_up") == appeal("look_down", "turn_left", "turn_left") == 1
    assert appeal("move_up") == ORDINARY
    assert max(appeal("rotate_cw"), appeal(*["move_up"] * 2), appeal(*["look_down"] * 2)) < ORDINARY


@pytest.mark.parametrize(
    "keys, problem",
    [
        ({"kind": "views", "start": {"tilt": {"min": 5, "max": 20}}}, "a multiple of the turn, 30"),
        ({"kind": "views", "start": {"height": 0}}, "greater than 0"),
        ({"kind": "views", "image": {"size": [64]}}, "at least 2 items"),
        ({"kind": "views", "image": {"size": [64, 8]}}, "greater than or equal to 16"),
        ({"kind": "navigation", "image": {"size": [400, 16]}}, "at most 4 times"),
        ({"kind": "manipulation", "image": {"size": [64, 48]}}, "valid integer"),
    ],
)
def test_a_camera_that_cannot_be_had_is_refused(keys, problem):
    with pytest.raises(ValidationError, match=problem):
        ENVIRONMENTS.parse(keys)


@pytest.mark.parametrize(
    "kind, image, across, down",
    [
        ("views", {}, 58, 45),
        ("views", {"size": [90, 160]}, 58, 89),
        ("navigation", {}, 100, 100),
        ("navigation", {"size": [200, 100], "field_of_view": 90}, 90, 53),
    ],
)
def test_the_rules_state_the_field_of_view(kind, image, across, down):
    rules = make_scene(kind, image=image).rules
    assert f"field of view is {across}° horizontally and {down}° vertically" in rules


def test_images_that_are_not_square_go_through_a_whole_run(tmp_path):
    library("torch")
    shared = {"scenes": {"procedural": 1}, "instances_per_scene": 2}
    environments = {
        "rooms": shared | {"kind": "views", "image": {"size": [64, 36]}},
        "homes": shared | {"kind": "navigation", "image": {"size": [36, 48]}},
    }
    run = make_run(
        tmp_path,
        environments=environments,
        curriculum={"episodes": 8},
        datasets=[{"kind": "view_planning", "samples": 4}],
        train={"kind": "small", "supervised": {"steps": 1}},
    )
    sizes = {Image.open(io.BytesIO(row["bytes"])).size for row in rows(run, "frames")}
    assert sizes == {(64, 36), (64, 64), (36, 48)}  # the overhead view stays square
    assert verify(run.url, engine="tests.runs:InProcess").verified
    write_report(run.url, tmp_path / "report.html")

    export(run.url, "viewsuite", tmp_path / "out", environment="rooms")
    [tasks] = (tmp_path / "out").glob("interactive_view_planning_*.jsonl")
    view = json.loads(tasks.read_text().splitlines()[0])["image_detail"]["init_view"]
    (fx, _, cx), (_, fy, cy), _ = view["c2w_intrinsics"]
    assert fx == pytest.approx(fy) and (cx, cy) == (32, 18)
    assert Image.open(tmp_path / "out" / view["path"]).size == (64, 36)
