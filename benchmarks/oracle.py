"""Answers to view questions from depth and poses, by code that is independent of the datasets'.

The oracle reads the prompt and its images, and is given each image's depth map. For choices of a
view or a path it knows only the start's pose, and compares what the images show. For distances it
knows both poses. It never reads a label.
"""

import functools
import io
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from tests import camera_oracle as cameras
from worldloom import Run
from worldloom.core.seeds import content_hash
from worldloom.pipeline.stored.scenes import BlockScenes
from worldloom.supervision import DATASETS

_ACTION = "|".join(cameras.ACTIONS)
_LIST = re.compile(rf"(?:{_ACTION})(?:\|(?:{_ACTION}))*")
_OPTION = re.compile(r"^([A-D])\. (.*)$", re.MULTILINE)
_IMAGE_FIELD = re.compile(r"\{(map|start|target)\}")
_NEAR_METRES, _NEAR_DEGREES = 0.3, 15
_MOST_ACTIONS = 8

Camera = tuple[np.ndarray, tuple[float, ...]]  # a position, and a rotation as a quaternion


class View(NamedTuple):
    camera: Camera
    lens: np.ndarray
    depth: np.ndarray
    colour: np.ndarray


class Oracle:
    def __init__(self, run: Run) -> None:
        log = run.log
        self._scenes = {}
        for block in log.blocks.values():
            scenes = BlockScenes.restore(log, block, trusted=False).load()
            self._scenes |= {name: scenes(name) for name in scenes.ids}
        nodes = run.table("nodes").to_table().to_pylist()
        self._states = {(node["scene"], node["frame"]): node["state"] for node in nodes}
        self._datasets = {
            keys["name"]: DATASETS.restore(keys, trusted=False) for keys in run.recipe["datasets"]
        }

    def answer(self, sample: dict) -> str:
        prompt = sample["messages"][1]["content"]
        wording = int(re.search(r'"wording": (\d+)', sample["details"])[1])
        roles = _IMAGE_FIELD.findall(self._datasets[sample["dataset"]].template_choices[wording])
        images = dict(zip([*roles, *"ABCD"], sample["images"], strict=False))
        views = {
            role: self._view(sample, i["bytes"]) for role, i in images.items() if role != "map"
        }
        start, options = views["start"], dict(_OPTION.findall(prompt))
        if sample["kind"] == "path_to_view":
            end = _follow(start.camera, _LIST.search(prompt)[0].split("|"))
            return min(options, key=lambda letter: _mismatch(start, views[letter], end))
        if sample["kind"] == "view_to_path":
            ends = {key: _follow(start.camera, text.split("|")) for key, text in options.items()}
            return min(ends, key=lambda letter: _mismatch(start, views["target"], ends[letter]))
        distance = str(_fewest_actions(start.camera, views["target"].camera))
        return next((letter for letter, text in options.items() if text == distance), distance)

    def _view(self, sample: dict, image: bytes) -> View:
        state = self._states[sample["scene"], content_hash(image)]
        geometry = self._scenes[sample["scene"]].geometry(state)
        position, rotation = cameras.load(state)
        colour = np.asarray(Image.open(io.BytesIO(image)).convert("RGB"), float)
        return View((position, _rounded(rotation)), geometry.intrinsics, geometry.depth, colour)


def _rounded(rotation: Rotation) -> tuple[float, ...]:
    return tuple(rotation.as_quat(canonical=True).round(12).tolist())


@functools.cache
def _effect(rotation: tuple[float, ...], action: str) -> Camera:
    shift, after = cameras.follow((np.zeros(3), Rotation.from_quat(rotation)), [action])
    return shift, _rounded(after)


def _follow(camera: Camera, actions: Sequence[str]) -> Camera:
    position, rotation = camera
    for action in actions:
        shift, rotation = _effect(rotation, action)
        position = position + shift
    return position, rotation


def _fewest_actions(start: Camera, goal: Camera) -> int | None:
    """A breadth-first search for a pose that could pass for the goal."""
    layer = {start[1]: start[0][None]}  # positions, by rotation
    for count in range(_MOST_ACTIONS + 1):
        following: dict[tuple[float, ...], list[np.ndarray]] = {}
        for rotation, positions in layer.items():
            is_facing = abs(np.dot(rotation, goal[1])) >= np.cos(np.radians(_NEAR_DEGREES / 2))
            if is_facing and np.linalg.norm(positions - goal[0], axis=1).min() <= _NEAR_METRES:
                return count
        for rotation, positions in layer.items():
            for shift, after in (_effect(rotation, action) for action in cameras.ACTIONS):
                following.setdefault(after, []).append(positions + shift)
        layer = {rotation: np.concatenate(parts) for rotation, parts in following.items()}
    return None


def _mismatch(start: View, other: View, camera: Camera) -> float:
    """How badly two views disagree, from 0 to 1, if the second was taken by this camera."""
    other = other._replace(camera=camera)
    errors = np.concatenate([_errors(start, other), _errors(other, start)])
    doubt = 0.02 * start.depth.size  # a few pixels may agree by accident
    return (errors.sum() + doubt) / (len(errors) + doubt)


def _errors(source: View, view: View) -> np.ndarray:
    """For each pixel of `source` that `view` should show too, how unlike it looks there."""
    rows, columns = np.nonzero(source.depth)
    rays = np.column_stack([columns + 0.5, rows + 0.5, np.ones(len(rows))])
    local = rays @ np.linalg.inv(source.lens).T * source.depth[rows, columns, None]
    world = Rotation.from_quat(source.camera[1]).apply(local) + source.camera[0]
    x, y, z = view.lens @ Rotation.from_quat(view.camera[1]).inv().apply(world - view.camera[0]).T
    x, y = (np.floor(part / np.maximum(z, 1e-6)).astype(int) for part in (x, y))
    height, width = view.depth.shape
    framed = (z > 0) & (x >= 0) & (x < width) & (y >= 0) & (y < height)
    x, y, z, colour = x[framed], y[framed], z[framed], source.colour[rows, columns][framed]
    depth = view.depth[y, x]
    behind = (z - depth) / (0.05 * z)  # over 1 it is hidden, and under -1 it is missing
    errors = np.abs(view.colour[y, x] - colour).max(axis=1) / 100 + np.abs(behind) / 2
    return np.minimum(errors, 1)[(depth > 0) & (behind < 1)]
