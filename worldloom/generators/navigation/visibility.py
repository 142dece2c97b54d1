"""Which landmarks are visible from a pose, according to the renderer."""

import math
from typing import NamedTuple

import numpy as np

from worldloom.core.facts import Fact
from worldloom.core.geometry import Box, ViewGeometry
from worldloom.generators.houses import House
from worldloom.generators.views.motion import Pose

WIDTH = 128  # pixels; what counts as seen does not depend on the size of the agent's images
_FEWEST_PIXELS = 16


class Landmark(NamedTuple):
    name: str
    centre: tuple[float, ...]


class Sight(NamedTuple):
    """The indices of the landmarks in a view."""

    showing: frozenset[int]  # however little of them
    clear: frozenset[int]


def landmarks_of(house: House) -> list[Landmark]:
    """The furniture in its own order, then the doorways."""
    named = [(f"{piece.colour} {piece.name}", piece.box) for piece in house.furniture]
    named += [("doorway", door.box) for door in house.doors]
    return [
        Landmark(name, tuple((box[axis] + box[axis + 3]) / 2 for axis in range(3)))
        for name, box in named
    ]


def sight_of(house: House, view: ViewGeometry) -> Sight:
    assert view.objects is not None
    pixels = np.bincount(view.objects.clip(0).ravel())[1:]  # 0 is the walls, floors and ceilings
    furniture = np.flatnonzero(pixels >= _FEWEST_PIXELS).tolist()
    doors = enumerate(house.doors, start=len(house.furniture))
    doorways = {number: door.box for number, door in doors if _sees_past(view, door.box)}
    objects = view.clear_objects({number + 1: house.furniture[number].box for number in furniture})
    clear = {id - 1 for id in objects} | view.clear_boxes(doorways)
    return Sight(frozenset([*furniture, *doorways]), frozenset(clear))


def fact_about(landmark: Landmark, pose: Pose) -> Fact:
    """Metres to the right of the camera and ahead of it, along the floor."""
    x, y, yaw = landmark.centre[0] - pose[0], landmark.centre[1] - pose[1], math.radians(pose[5])
    cos, sin = round(math.cos(yaw)), round(math.sin(yaw))
    # Adding zero turns -0.0 into 0.0.
    return Fact(
        landmark.name, (round(x * cos + y * sin, 1) + 0.0, round(y * cos - x * sin, 1) + 0.0)
    )


def _sees_past(view: ViewGeometry, doorway: Box) -> bool:
    """A hole has no pixels of its own. It shows if the camera sees past its middle."""
    _, z, surface = view.project(np.reshape(doorway, (1, 2, 3)).mean(axis=1))
    return bool(surface > z)
