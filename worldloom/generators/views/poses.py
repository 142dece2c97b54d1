"""Poses as text: stored states, what an agent reads, and what it answers."""

import functools
import json
import math
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from worldloom.core.environment import BadActionError
from worldloom.generators.views.motion import Pose, pose_key

_STATE_START, _STATE_END = '{"pose": [', "]}"
_ANSWER = re.compile(r"answer\s*\((.*)\)", re.IGNORECASE | re.DOTALL)
_LABEL_OR_UNIT = re.compile(r"[tr][xyz]\s*=|[°\[\]]")


def state_of(pose: Pose) -> str:
    return f"{_STATE_START}{', '.join(map(repr, pose))}{_STATE_END}"


@functools.lru_cache(maxsize=1 << 14)
def pose_of(state: str) -> Pose:
    return tuple(json.loads(state)["pose"])


@functools.lru_cache(maxsize=1 << 14)
def key_of(state: str) -> str:
    return "{},{},{},{}".format(*pose_key(pose_of(state)))


def poses_of(states: pa.Array) -> np.ndarray:
    """Many states at once, as rows of six numbers."""
    poses = np.empty((len(states), 6))
    for start in range(0, len(states), 65_536):
        chunk = states[start : start + 65_536]
        inner = pc.binary_slice(chunk.cast(pa.binary()), len(_STATE_START), -len(_STATE_END))
        numbers = pc.list_flatten(pc.split_pattern(inner, ", ")).cast(pa.float64())
        poses[start : start + len(chunk)] = numbers.to_numpy().reshape(-1, 6)
    return poses


def checked_pose(given: object) -> Pose:
    """A pose from a file of the user's."""
    parts = given if isinstance(given, list) else []
    if len(parts) != 6 or not all(type(part) in (int, float) and abs(part) < 1e9 for part in parts):
        raise ValueError("a pose is six numbers: [tx, ty, tz, rx, ry, rz]")
    return tuple(map(float, parts))


@functools.lru_cache(maxsize=4096)
def pose_text(pose: Pose) -> str:
    tx, ty, tz, rx, ry, rz = _digits(pose)
    return f"[tx={tx}, ty={ty}, tz={tz}, rx={rx}°, ry={ry}°, rz={rz}°]"


def answer_text(pose: Pose) -> str:
    """The answer of an agent that copies a pose as it was shown."""
    return f"answer({', '.join(_digits(pose))})"


def parse_answer(text: str) -> Pose | None:
    """The pose in an answer, or None if the text is no answer."""
    match = _ANSWER.fullmatch(text)
    if match is None:
        return None
    try:
        pose = tuple(map(float, _LABEL_OR_UNIT.sub("", match[1]).split(",")))
    except ValueError:
        pose = ()
    if len(pose) != 6 or not all(math.isfinite(part) and abs(part) < 1e9 for part in pose):
        raise BadActionError("an answer holds six numbers: answer(tx, ty, tz, rx, ry, rz)")
    return pose


def canonical_answer(pose: Pose) -> str:
    """Submitted poses are never rounded."""
    short = answer_text(pose)
    return short if parse_answer(short) == pose else f"answer({', '.join(map(repr, pose))})"


def _digits(pose: Pose) -> list[str]:
    places = (4, 4, 4, 2, 2, 2)
    return [f"{round(part, n) + 0.0:.{n}f}" for part, n in zip(pose, places, strict=True)]
