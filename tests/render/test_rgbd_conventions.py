"""Recordings are fused in the convention in which their frames agree, or refused."""

import numpy as np
import pytest

from tests import needs
from tests.render.sample_files import png, reader
from worldloom.core.errors import InputError
from worldloom.render.camera import pose_matrix
from worldloom.render.scans import mesh_from_rgbd

ROOM = np.array([1.3, 1.1, 0.9])
FRAMES = 14
OPENGL, PYTORCH3D = np.diag([1, -1, -1, 1]), np.diag([-1, -1, 1, 1])
# The columns are forward, left and up, in OpenCV's axes.
ROS = np.array([[0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1]])


def recording(written=lambda poses: poses, depth_scale=1000, along_rays=False, radius=0.2):
    """A camera that circles in an empty room, with depth from exact ray casting."""
    rng, angles = np.random.default_rng(0), np.linspace(0, 2 * np.pi, FRAMES, endpoint=False)
    places = ROOM / 2 + radius * np.column_stack([np.sin(angles), np.cos(2 * angles), 0 * angles])
    turns = np.column_stack([-95 + 9 * np.sin(3 * angles), 0 * angles, np.degrees(angles)])
    poses = np.array([pose_matrix(tuple(row)) for row in np.hstack([places, turns])])
    row, column = np.indices((48, 64))
    rays = np.stack([(column - 31.5) / 50, (row - 23.5) / 50, np.ones(row.shape)], axis=-1)
    camera = "50 0 31.5 0 50 23.5 0 0 1"
    files = {f"intrinsic/intrinsic_{kind}.txt": camera for kind in ("color", "depth")}
    for number, (pose, saved) in enumerate(zip(poses, written(poses.copy()), strict=True)):
        directions = rays @ pose[:3, :3].T
        depth = (((directions > 0) * ROOM - pose[:3, 3]) / directions).min(axis=-1)
        depth *= np.linalg.norm(rays, axis=-1) if along_rays else 1
        depth *= rng.normal(depth_scale, depth_scale / 300, depth.shape)
        files[f"depth/{number}.png"] = png(depth, np.uint16)
        files[f"color/{number}.png"] = png(np.full((48, 64, 3), 99))
        files[f"pose/{number}.txt"] = " ".join(map(str, saved.ravel()))
    return files


def fuse(files, **declared):
    return mesh_from_rgbd("scan", reader(files), list(files), **declared)


def assert_is_the_room(files, **declared):
    needs.library("open3d")
    vertices = fuse(files, **declared).vertices
    to_walls = np.abs(np.hstack([vertices, ROOM - vertices])).min(axis=1)
    assert np.mean(to_walls < 0.025) > 0.99
    np.testing.assert_allclose(np.ptp(vertices[:, :2], axis=0), ROOM[:2], atol=0.06)


def moved(poses, factor=1, offset=0):
    poses[:, :3, 3] = poses[:, :3, 3] * factor + offset
    return poses


@pytest.mark.parametrize(
    ("keys", "notice"),
    [
        ({}, ""),
        ({"written": lambda poses: poses @ OPENGL}, "Y up, Z back"),
        ({"written": lambda poses: poses @ PYTORCH3D}, "X left"),
        ({"written": lambda poses: poses @ ROS}, "X forward, Y left"),
        ({"written": np.linalg.inv}, "world-to-camera"),
        ({"depth_scale": 5000}, "5000 depth units"),
        ({"depth_scale": 4000}, "4000 depth units"),
        ({"along_rays": True}, "along each ray"),
        ({"written": lambda poses: np.linalg.inv(poses @ OPENGL), "depth_scale": 6553.5}, "6553"),
    ],
)
def test_the_convention_is_found_and_reported(caplog, keys, notice):
    assert_is_the_room(recording(**keys))
    assert notice in caplog.text and bool(notice) == bool(caplog.text)


def test_a_camera_on_a_tripod_with_jittery_poses_keeps_its_scale():
    jitter = np.random.default_rng(1).normal(0, 0.003, (FRAMES, 3))
    assert_is_the_room(recording(lambda poses: moved(poses, offset=jitter), radius=0))


def test_one_badly_tracked_frame_is_skipped(caplog):
    glitch = np.outer(np.arange(FRAMES) == 5, [0.25, 0.25, 0])
    assert_is_the_room(recording(lambda poses: moved(poses, offset=glitch)))
    assert "contradict the rest: 5\n" in caplog.text


def test_a_world_with_y_up_is_refused_until_declared():
    y_up = np.array([[1, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
    files = recording(lambda poses: y_up @ poses @ OPENGL)
    with pytest.raises(InputError, match="declare `up: y`"):
        fuse(files)
    assert_is_the_room(files, up="y")


def test_poses_in_feet_are_refused_until_declared():
    files = recording(lambda poses: moved(poses, factor=1 / 0.3048))
    with pytest.raises(InputError, match=r"scaled by about 0\.3048.*declare the `units`"):
        fuse(files)
    assert_is_the_room(files, units="ft")


@pytest.mark.parametrize(
    "keys",
    [
        {"written": np.random.default_rng(2).permutation},
        {"written": lambda poses: np.roll(poses, 2, axis=0)},
        {"written": lambda poses: np.vstack([poses[:7], poses[7:] @ OPENGL])},
        {"depth_scale": 2000},
    ],
    ids=["shuffled", "misnumbered", "two conventions", "unknown scale"],
)
def test_frames_that_agree_in_no_convention_are_refused(keys):
    with pytest.raises(InputError, match=r"^scan: its frames (contradict each other|agree only)"):
        fuse(recording(**keys))
