"""Poses that differ from a given one mainly by one motion, as a hand-held camera's do."""

import math
import random
from collections.abc import Iterator

import numpy as np

from worldloom.generators.views.motion import Pose
from worldloom.render.camera import rotation_matrix

# The ranges of a motion's size. Tilts are small beside the range of the starting tilt, so that one
# image's tilt says little of whether the camera looked up or down.
_METRES = ((0.25, 1.0), (0.2, 0.45), (0.3, 1.2))  # along the camera's X, Y and Z
_TILT_DEGREES, _TURN_DEGREES = (6, 18), (7, 35)
_UNSTEADY_METRES, _UNSTEADY_DEGREES = 0.015, 0.5
_TRIES = 2  # for each axis
_START_TILTS = (-25, 12)  # degrees above level


def reoriented(pose: Pose, rng: random.Random) -> Pose:
    """A pose off the grid of snapped angles, from which a single image would tell any rotation."""
    tilt, heading = rng.uniform(*_START_TILTS), pose[5] + rng.uniform(-15, 15)
    return (*pose[:3], round(tilt - 90, 2), round(rng.uniform(-1, 1), 2), round(heading, 2))


def displaced_poses(pose: Pose, rng: random.Random) -> Iterator[Pose]:
    """Poses that are moved along, or rotated about, each axis in turn, in random order."""

    def size(least: float, most: float) -> float:
        return rng.choice((-1, 1)) * math.exp(rng.uniform(math.log(least), math.log(most)))

    for _ in range(_TRIES):
        for axis in rng.sample(range(5), 5):
            shift = np.array([rng.uniform(-1, 1) * _UNSTEADY_METRES for _ in range(3)])
            angles = np.array([rng.uniform(-1, 1) * _UNSTEADY_DEGREES for _ in range(3)])
            if axis < 3:
                shift[axis] = size(*_METRES[axis])
            elif axis == 3:
                angles[0] = size(*_TILT_DEGREES)
            else:  # about the vertical: about its own axis, a tilted camera would visibly roll
                angles[2] = size(*_TURN_DEGREES)
            position = pose[:3] + rotation_matrix(*pose[3:]) @ shift
            yield (*position.round(3).tolist(), *(pose[3:] + angles).round(2).tolist())
