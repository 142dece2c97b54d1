"""The layouts of RGB-D recordings: ScanNet exports, TUM and 7-Scenes."""

import re
from collections.abc import Iterator, Mapping

import numpy as np

from worldloom.core.errors import InputError
from worldloom.render.mesh_files.refusals import damaged
from worldloom.render.scans.layouts.layout import Folder, Layout, Shot, pinhole, rigid, thinned

_SCANNET = (
    "an RGB-D folder holds color/N.jpg, depth/N.png and pose/N.txt for each frame N, "
    "and intrinsic/intrinsic_color.txt and intrinsic/intrinsic_depth.txt"
)
_SEVEN_SCENES = "a 7-Scenes sequence holds frame-N.color.png, .depth.png and .pose.txt for each N"
_OWN_INTRINSICS = "camera-intrinsics.txt"
_KINECT, _SEVEN_SCENES_KINECT = pinhole(525, 525, 319.5, 239.5), pinhole(585, 585, 320, 240)
_FREIBURG = {
    "1": pinhole(517.3, 516.5, 318.6, 255.3),
    "2": pinhole(520.9, 521.0, 325.1, 249.7),
    "3": pinhole(535.4, 539.2, 320.1, 247.6),
}
_SAME_MOMENT = 0.02  # seconds between a photograph and its depth or pose


def read_scannet(folder: Folder) -> Layout:
    patterns = {
        "color/": r"colou?r/(\d+)\.(?:jpe?g|png)",
        "depth/": r"depth/(\d+)\.png",
        "pose/": r"pose/(\d+)\.txt",
    }
    frames = list(_numbered_frames(folder, patterns, _SCANNET))
    cameras = []
    for path in ("intrinsic/intrinsic_color.txt", "intrinsic/intrinsic_depth.txt"):
        if path not in folder.paths:
            raise InputError(f"{folder.name}: {path} is missing; {_SCANNET}")
        cameras.append(folder.camera(path))
    shots = {
        n: Shot(photo, folder.pose(pose), cameras[0], depth) for n, photo, depth, pose in frames
    }
    return Layout(shots, "intrinsic_depth.txt", cameras[1], has_up_axis=True)


def read_seven_scenes(folder: Folder) -> Layout:
    patterns = {
        "*.color.png": r"frame-(\d+)\.color\.(?:jpe?g|png)",
        "*.depth.png": r"frame-(\d+)\.depth\.png",
        "*.pose.txt": r"frame-(\d+)\.pose\.txt",
    }
    frames = _numbered_frames(folder, patterns, _SEVEN_SCENES)
    camera = _own_camera(folder, _SEVEN_SCENES_KINECT)
    shots = {n: Shot(photo, folder.pose(pose), camera, depth) for n, photo, depth, pose in frames}
    return Layout(shots, _OWN_INTRINSICS, camera)


def read_tum(folder: Folder) -> Layout:
    """Photographs, depth images and poses each have their own clock."""
    (times, photos), (depth_times, depths) = (
        _timed(folder, "rgb.txt", 1),
        _timed(folder, "depth.txt", 1),
    )
    pose_times, poses = _timed(folder, "groundtruth.txt", 7)
    sensor = re.search("freiburg([123])", folder.name + folder.text("rgb.txt")[:500])
    camera, shots = _own_camera(folder, _FREIBURG[sensor[1]] if sensor else _KINECT), {}
    for number in thinned(range(len(times))):
        depth, pose = (np.abs(each - times[number]).argmin() for each in (depth_times, pose_times))
        lag = np.abs([depth_times[depth], pose_times[pose]] - times[number]).max()
        values = folder.numbers("groundtruth.txt", poses[pose]).tolist()
        matrix = folder.pose("groundtruth.txt", rigid(values[:3], values[3:]))
        tracked = matrix if lag <= _SAME_MOMENT else None
        shots[number] = Shot(photos[number][0], tracked, camera, depths[depth][0])
    return Layout(shots, _OWN_INTRINSICS, camera, depth_scale=5000.0, has_up_axis=True)


def _numbered_frames(
    folder: Folder, patterns: Mapping[str, str], layout: str
) -> Iterator[tuple[int, str, str, str]]:
    """Each frame's number, photograph, depth image and pose.

    Exports often skip frames of one kind only, so the depth images set the frames.
    """
    paths = {kind: folder.numbered(pattern) for kind, pattern in patterns.items()}
    for kind in (kind for kind in paths if not paths[kind]):
        raise InputError(f"{folder.name}: it has no frames in {kind}; {layout}")
    photos, depths, poses = paths.values()
    numbers = sorted(depths)
    for kind, numbered in paths.items():
        if missing := [number for number in numbers if number not in numbered]:
            raise InputError(
                f"{folder.name}: {kind} lacks frame {missing[0]} "
                f"({len(missing)} of {len(numbers)} frames are missing); {layout}"
            )
    return ((n, photos[n], depths[n], poses[n]) for n in thinned(numbers))


def _own_camera(folder: Folder, default: np.ndarray) -> np.ndarray:
    """These layouts store no intrinsics, but copies of them often add a file."""
    return folder.camera(_OWN_INTRINSICS) if _OWN_INTRINSICS in folder.paths else default


def _timed(folder: Folder, path: str, values: int) -> tuple[np.ndarray, list[list[str]]]:
    """The timestamps of a TUM list, and the other words of each line."""
    lines = (line.partition("#")[0].replace(",", " ") for line in folder.text(path).splitlines())
    rows = [words for line in lines if (words := line.split())]
    if not rows or any(len(words) != 1 + values for words in rows):
        raise damaged(f"{folder.name}/{path}", f"each line must have {1 + values} values")
    return folder.numbers(path, [words[0] for words in rows]), [words[1:] for words in rows]
