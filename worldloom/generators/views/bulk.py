"""Questions about a million poses at once."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from worldloom.core.seeds import derive_seed
from worldloom.generators.views.motion import (
    CELL_OFFSET,
    CELLS_PER_METRE,
    MOVES,
    Pose,
    Rig,
    axes,
    orientation_key,
)

_MULTIPLIERS = np.array([derive_seed("axis", axis) | 1 for axis in range(3)], np.uint64)


def links(rig: Rig, poses: np.ndarray) -> np.ndarray:
    """Rows of (source, action, target) for every action that leads from one pose to another."""
    orientations, which = _orientations(poses)
    positions, at_origin = poses[:, :3], [(0.0, 0.0, 0.0, *angles) for angles in orientations]
    places, facings = _hash_positions(positions), _hash_orientations(at_origin)[which]
    order = np.argsort(places + facings)
    known = (places + facings)[order]
    found = []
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
        found.append(np.stack(rows, axis=1).astype(np.int32))
    return np.concatenate(found)


def coverage(areas: Sequence[Sequence[float]], poses: np.ndarray) -> float:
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
