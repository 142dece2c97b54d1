"""Poses as text (stored states, observations and answers), and as arrays of a million at once."""

import functools
import json
import math
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from worldloom.core.environment import BadActionError
from worldloom.core.seeds import derive_seed
from worldloom.generators.views.motion import (
    CELL_OFFSET,
    CELLS_PER_METRE,
    MOVES,
    Pose,
    Rig,
    axes,
    orientation_key,
    pose_key,
)

POSE_NAMES = ("tx", "ty", "tz", "rx", "ry", "rz")
_STATE_START, _STATE_END = '{"pose": [', "]}"
_ANSWER = re.compile(r"answer\s*\((.*)\)", re.IGNORECASE | re.DOTALL)
_LABEL_OR_UNIT = re.compile(r"[tr][xyz]\s*=|[°\[\]]")
_MULTIPLIERS = np.array([derive_seed("axis", axis) | 1 for axis in range(3)], np.uint64)


def state_of(pose: Pose) -> str:
    return f"{_STATE_START}{', '.join(map(repr, pose))}{_STATE_END}"


@functools.lru_cache(maxsize=1 << 14)
def pose_of(state: str) -> Pose:
    return tuple(json.loads(state)["pose"])


@functools.lru_cache(maxsize=1 << 14)
def key_of(state: str) -> str:
    return "{},{},{},{}".format(*pose_key(pose_of(state)))


def named_pose(state: str) -> dict[str, float]:
    return dict(zip(POSE_NAMES, pose_of(state), strict=True))


def poses_of(states: pa.Array) -> np.ndarray:
    """Many states at once, as rows of six numbers."""
    poses = np.empty((len(states), 6))
    for start in range(0, len(states), 65_536):
        chunk = states[start : start + 65_536]
        inner = pc.binary_slice(chunk.cast(pa.binary()), len(_STATE_START), -len(_STATE_END))
        numbers = pc.list_flatten(pc.split_pattern(inner, ", ")).cast(pa.float64())
        poses[start : start + len(chunk)] = numbers.to_numpy().reshape(-1, 6)
    return poses


def checked_pose(value: object) -> Pose:
    """A pose from a file of the user's."""
    parts = value if isinstance(value, list) else []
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


def bulk_links(rig: Rig, poses: np.ndarray) -> np.ndarray:
    """Rows of (source, action, target) for every action that leads from one pose to another."""
    orientations, which = _orientations(poses)
    positions, at_origin = poses[:, :3], [(0.0, 0.0, 0.0, *angles) for angles in orientations]
    places, facings = _hash_positions(positions), _hash_orientations(at_origin)[which]
    order = np.argsort(places + facings)
    known = (places + facings)[order]
    blocks = []
    for number, action in enumerate(rig.actions):
        after = [rig.after(pose, action) for pose in at_origin]
        if action in MOVES:
            keys = _hash_positions(positions + np.array(after)[which, :3]) + facings
        else:
            keys = places + _hash_orientations(after)[which]
        # Sorted look-ups walk through memory in order, which is several times faster.
        sources = np.argsort(keys)
        keys = keys[sources]
        slots = np.minimum(np.searchsorted(known, keys), len(known) - 1)
        hit = known[slots] == keys
        rows = [sources[hit], np.full(hit.sum(), number), order[slots[hit]]]
        blocks.append(np.stack(rows, axis=1).astype(np.int32))
    return np.concatenate(blocks)


def bulk_coverage(areas: Sequence[Sequence[float]], poses: np.ndarray) -> float:
    """The share of (square metre of floor, compass direction) pairs that some pose stands for."""
    orientations, which = _orientations(poses)
    forward = np.array([axes(angles)[2] for angles in orientations]).reshape(-1, 3)
    headings = (np.floor(np.arctan2(forward[:, 1], forward[:, 0]) / (np.pi / 2) + 0.5) % 4)[which]
    seen = total = 0
    for x0, y0, x1, y1 in areas:
        across, along = max(1, round(x1 - x0)), max(1, round(y1 - y0))
        column = np.floor((poses[:, 0] - x0) / max(x1 - x0, 1e-6) * across)
        row = np.floor((poses[:, 1] - y0) / max(y1 - y0, 1e-6) * along)
        inside = (column >= 0) & (column < across) & (row >= 0) & (row < along)
        seen += len(np.unique(((row * across + column) * 4 + headings)[inside]))
        total += across * along * 4
    return seen / total


def _orientations(poses: np.ndarray) -> tuple[list[tuple[float, ...]], np.ndarray]:
    """The distinct orientations, of which snapping leaves few, and each pose's among them."""
    angles = pa.py_buffer(np.ascontiguousarray(poses[:, 3:]))
    encoded = pc.dictionary_encode(pa.Array.from_buffers(pa.binary(24), len(poses), [None, angles]))
    distinct = [tuple(np.frombuffer(row).tolist()) for row in encoded.dictionary.to_pylist()]
    return distinct, encoded.indices.to_numpy()


def _hash_positions(positions: np.ndarray) -> np.ndarray:
    cells = np.floor(positions * CELLS_PER_METRE + CELL_OFFSET).astype(np.int64)
    return cells.view(np.uint64) @ _MULTIPLIERS


def _hash_orientations(poses: Sequence[Pose]) -> np.ndarray:
    return np.array([derive_seed(orientation_key(pose[3:])) for pose in poses], np.uint64)
