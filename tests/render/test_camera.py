import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from tests.needs import ROOT
from worldloom.render.camera import (
    Intrinsics,
    matrix_pose,
    pose_error,
    pose_matrix,
    rotation_angles,
    rotation_matrix,
)

VECTORS = json.loads((ROOT / "tests" / "data" / "camera.json").read_text())

angle = st.floats(-360, 360) | st.sampled_from([-180, -90, 0, 90, 180])
poses = st.tuples(*[st.floats(-100, 100)] * 3, angle, angle, angle)


def test_a_level_camera_faces_north_with_its_y_down():
    right, down, forward = rotation_matrix(-90, 0, 0).T
    assert np.allclose([right, down, forward], [(1, 0, 0), (0, 0, -1), (0, 1, 0)])


@given(angle, angle, angle)
def test_angles_turn_about_the_fixed_x_y_and_z(rx, ry, rz):
    expected = Rotation.from_euler("xyz", [rx, ry, rz], degrees=True).as_matrix()
    assert rotation_matrix(rx, ry, rz) == pytest.approx(expected, abs=1e-12)


@given(poses)
def test_a_matrix_survives_the_trip_through_a_pose(pose):
    matrix = pose_matrix(pose)
    again = matrix_pose(matrix)
    assert -90 <= again[4] <= 90
    assert pose_matrix(again) == pytest.approx(matrix, abs=1e-6)


@pytest.mark.parametrize(("ry", "rx"), [(90, 10), (-90, 70)])
def test_at_gimbal_lock_the_whole_turn_goes_to_rx(ry, rx):
    assert rotation_angles(rotation_matrix(40, ry, 30)) == pytest.approx((rx, ry, 0))


def test_errors_match_the_published_vectors():
    for case in VECTORS["error_cases"]:
        metres, degrees = pose_error(case["pose6_a"], case["pose6_b"])
        assert metres == pytest.approx(case["position_error_m"], abs=1e-8)
        assert degrees == pytest.approx(case["geodesic_error_deg"], abs=1e-5)


def test_intrinsics_from_a_field_of_view_and_resized():
    intrinsics = Intrinsics.from_field_of_view(200, 100, 90)
    assert intrinsics == pytest.approx((200, 100, 100, 100, 100, 50))
    assert intrinsics.resized(100, 200) == pytest.approx((100, 200, 50, 200, 50, 100))
