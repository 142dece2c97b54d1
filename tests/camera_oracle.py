"""The published camera, written from its specification on SciPy and sharing no code with ours."""

import json
import warnings

import numpy as np
from scipy.spatial.transform import Rotation

MOVES = {"right": 0, "left": 0, "down": 1, "up": 1, "forward": 2, "backward": 2}
TURNS = {
    "turn_right": ("y", 30),
    "turn_left": ("y", -30),
    "look_up": ("x", 30),
    "look_down": ("x", -30),
    "rotate_cw": ("z", 30),
    "rotate_ccw": ("z", -30),
}
ACTIONS = [*(f"move_{way}" for way in MOVES), *TURNS]


def load(pose):
    if isinstance(pose, str):
        pose = json.loads(pose)["pose"]
    return np.array(pose[:3]), Rotation.from_euler("xyz", pose[3:], degrees=True)


def follow(camera, actions, snap=True):
    position, rotation = camera
    for action in actions:
        if action in TURNS:
            rotation = rotation * Rotation.from_euler(*TURNS[action], degrees=True)
            if snap:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")  # at gimbal lock SciPy also takes rz = 0
                    steps = (rotation.as_euler("xyz", degrees=True) / 30).round(6).round()
                rotation = Rotation.from_euler("xyz", steps * 30, degrees=True)
        else:
            way = action.removeprefix("move_")
            sign = 1 if way in ("right", "down", "forward") else -1
            position = position + sign * 0.5 * rotation.as_matrix()[:, MOVES[way]]
    return position, rotation


def errors(first, second):
    degrees = np.degrees((first[1] * second[1].inv()).magnitude())
    return np.linalg.norm(first[0] - second[0]), degrees


def same(first, second):
    return max(errors(first, second)) < 1e-5


def within_tolerance(first, second):
    metres, degrees = errors(first, second)
    return metres <= 0.5 + 1e-7 and degrees <= 30 + 1e-7
