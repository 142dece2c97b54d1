import json
import random
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from tests import camera_oracle as oracle
from tests.needs import ROOT
from worldloom.generators.views.motion import Rig, grid, pose_key
from worldloom.generators.views.poses import bulk_coverage, bulk_links, pose_of, poses_of, state_of
from worldloom.render.camera import pose_matrix

VECTORS = json.loads((ROOT / "tests/data/camera.json").read_text())
OPPOSITES = [("turn_left", "turn_right"), ("look_up", "look_down"), ("rotate_cw", "rotate_ccw")]
START = (1.234, -0.5, 1.5, -120.0, 0.0, 30.0)


@pytest.mark.parametrize("case", VECTORS["cases"] + VECTORS["gimbal_cases"], ids=lambda c: c["id"])
def test_the_camera_matches_the_published_vectors(case):
    rig = Rig(case["step_translation"], case["step_rotation_deg"], case["snap"])
    pose = rig.follow(rig.load(case["start_pose6"]), case["actions"])
    np.testing.assert_allclose(pose_matrix(pose), case["c2w"], atol=1e-8)


def test_snapping_breaks_opposites_as_often_as_was_measured_on_the_reference():
    rig, poses = Rig(), [(0.0, 0.0, 0.0, *angles) for angles in grid(30)]
    pairs = [pair for a, b in OPPOSITES for pair in ((a, b), (b, a))]
    assert len(poses) == 744
    assert sum(rig.follow(pose, pair) != pose for pose in poses for pair in pairs) == 1152
    sources = Counter((rig.after(pose, action), action) for pose in poses for action, _ in pairs)
    assert (len(sources), sum(count > 1 for count in sources.values())) == (3696, 672)


def test_predecessors_are_exactly_the_poses_that_lead_here():
    rig, poses = Rig(), [(0.0, 0.0, 0.0, *angles) for angles in grid(30)]
    forward = {(a, action, b) for a in poses for action, b in rig.successors(a) if b[:3] == a[:3]}
    backward = {
        (a, action, b) for b in poses for action, a in rig.predecessors(b) if b[:3] == a[:3]
    }
    assert forward == backward


def test_one_rotation_is_one_node_however_its_angles_are_written():
    assert pose_key((0, 0, 0, -90, 0, 180)) == pose_key((0, 0, 0, -90, 0, -180))
    assert pose_key((0, 0, 0, 30, 90, 0)) == pose_key((0, 0, 0, 60, 90, 30))
    assert pose_key((0, 0, 0, -90, 0, 0)) != pose_key((0.001, 0, 0, -90, 0, 0))


@pytest.mark.parametrize("snap", [True, False])
def test_the_search_from_both_ends_agrees_with_a_plain_one(snap):
    rig, rng = Rig(snap=snap), random.Random(0)
    for start in (START, (0.0, 0.0, 1.0, -150.0, 60.0, 90.0)):
        distances, rim = {pose_key(start): (0, start)}, [start]
        for depth in range(1, 5):
            found = [after for pose in rim for _, after in rig.successors(pose)]
            rim = [p for p in found if distances.setdefault(pose_key(p), (depth, p))[1] is p]
        for distance, goal in rng.sample(list(distances.values())[1:], 150):
            actions = rig.shortest(start, goal, 8)
            assert len(actions) == distance
            assert oracle.same(oracle.follow(oracle.load(start), actions, snap), oracle.load(goal))
            assert rig.shortest(start, goal, distance - 1) is None


@pytest.mark.parametrize(
    "rig", [Rig(), Rig(snap=False), Rig(step=0.2, turn=45, roll=False)], ids=str
)
def test_the_fewest_actions_that_end_near_a_goal_are_those_of_a_brute_force(rig):
    def is_near(matrices, goal):
        metres = np.linalg.norm(matrices[:, :3, 3] - goal[:3, 3], axis=1)
        cosines = ((matrices[:, :3, :3] * goal[:3, :3]).sum(axis=(1, 2)) - 1) / 2
        return (metres <= 0.6 * rig.step) & (cosines >= np.cos(np.radians(rig.turn / 2)) - 1e-9)

    rng, shortcuts = random.Random(3), 0
    for start in (rig.load(START), rig.load((0.0, 0.0, 1.0, -150.0, 60.0, 90.0))):
        rims = [{start}]
        for _ in range(4):
            rims.append({after for pose in rims[-1] for _, after in rig.successors(pose)})
        layers = [np.array([pose_matrix(pose) for pose in rim]) for rim in rims]
        for _ in range(100):
            goal = rig.follow(start, rng.choices(rig.actions, k=rng.randint(1, 6)))
            reached = [is_near(layer, pose_matrix(goal)).any() for layer in layers]
            actions = rig.shortest_near(start, goal, 4)
            if actions is None:
                assert not any(reached)
                continue
            assert len(actions) == reached.index(True)
            assert is_near(pose_matrix(rig.follow(start, actions))[None], pose_matrix(goal))
            shortcuts += rig.shortest(start, goal, len(actions)) is None
    assert shortcuts > 3


def test_long_walks_are_found_again_and_never_made_longer():
    rig, rng = Rig(), random.Random(1)
    for _ in range(20):
        goal = rig.follow(START, rng.choices(rig.actions, k=8))
        exact, near = rig.shortest(START, goal, 8), rig.shortest_near(START, goal, 8)
        assert pose_key(rig.follow(START, exact)) == pose_key(goal)
        metres, degrees = oracle.errors(oracle.load(rig.follow(START, near)), oracle.load(goal))
        assert len(near) <= len(exact) and metres <= 0.3 and degrees <= 15


@pytest.mark.parametrize("snap", [True, False])
def test_links_in_bulk_are_those_of_single_steps(snap):
    rig, rng, poses = Rig(snap=snap), random.Random(2), {}
    for _ in range(150):
        pose = rig.follow(START, rng.choices(rig.actions, k=rng.randint(0, 4)))
        poses.setdefault(pose_key(pose), pose)
    position = {key: i for i, key in enumerate(poses)}
    expected = {
        (i, number, position[pose_key(after)])
        for i, pose in enumerate(poses.values())
        for number, (_, after) in enumerate(rig.successors(pose))
        if pose_key(after) in position
    }
    states = pa.array([state_of(pose) for pose in poses.values()])
    assert len(expected) > 100
    assert set(map(tuple, bulk_links(rig, poses_of(states)).tolist())) == expected
    assert poses_of(states).tolist() == [list(pose_of(state)) for state in states.to_pylist()]


def test_coverage_counts_floor_squares_and_compass_directions():
    poses = [(0.5, 0.5, 1, -90, 0, 0), (0.6, 0.4, 2, -120, 0, 30), (1.5, 0.5, 1, -90, 0, 180)]
    outside = (9, 9, 1, -90, 0, 0)
    assert bulk_coverage([(0, 0, 2, 1)], np.array([*poses, outside], float)) == 2 / 8
