"""Which landmarks are visible from a pose, according to the renderer."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from worldloom.core.facts import Fact
from worldloom.generators.houses import House
from worldloom.generators.views.camera import Camera
from worldloom.generators.views.motion import Pose
from worldloom.render.camera import Intrinsics, pose_matrix

SIDE = 128  # pixels; what counts as seen does not depend on the size of the agent's images
_FEWEST_PIXELS = 16


class Landmark(NamedTuple):
    name: str
    centre: tuple[float, ...]


def landmarks_of(house: House) -> list[Landmark]:
    """The furniture in its own order, then the doorways."""
    named = [(f"{piece.colour} {piece.name}", piece.box) for piece in house.furniture]
    named += [("doorway", door.box) for door in house.doors]
    return [
        Landmark(name, tuple((box[axis] + box[axis + 3]) / 2 for axis in range(3)))
        for name, box in named
    ]


def in_view(house: House, camera: Camera, intrinsics: Intrinsics, pose: Pose) -> frozenset[int]:
    """The indices of the visible landmarks."""
    view = camera.view(pose, SIDE)
    pixels = np.bincount(view.objects.clip(0).ravel())[1:]  # 0 is the walls, floors and ceilings
    furniture = np.flatnonzero(pixels >= _FEWEST_PIXELS).tolist()
    return frozenset([*furniture, *_doorways_in(view.depth, house, intrinsics, pose)])


def fact_about(landmark: Landmark, pose: Pose) -> Fact:
    """Metres to the right of the camera and ahead of it, along the floor."""
    x, y, yaw = landmark.centre[0] - pose[0], landmark.centre[1] - pose[1], math.radians(pose[5])
    cos, sin = round(math.cos(yaw)), round(math.sin(yaw))
    # Adding zero turns -0.0 into 0.0.
    return Fact(
        landmark.name, (round(x * cos + y * sin, 1) + 0.0, round(y * cos - x * sin, 1) + 0.0)
    )


def _doorways_in(
    depth: np.ndarray, house: House, intrinsics: Intrinsics, pose: Pose
) -> Iterator[int]:
    """A hole has no pixels of its own. It is in view if the camera sees past its middle."""
    to_camera, first = np.linalg.inv(pose_matrix(pose)), len(house.furniture)
    for number, door in enumerate(house.doors, start=first):
        x, y, z, _ = to_camera @ (*np.reshape(door.box, (2, 3)).mean(axis=0), 1)
        if z > 0:
            column, row = (
                intrinsics.fx * x / z + intrinsics.cx,
                intrinsics.fy * y / z + intrinsics.cy,
            )
            if 0 <= column < SIDE and 0 <= row < SIDE and depth[int(row), int(column)] > z:
                yield number
