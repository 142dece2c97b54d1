"""Which things are clearly visible, in scenes whose answer is plain from their layout."""

import numpy as np
import pytest

from tests.render.shapes import joined, poster, quad
from worldloom.core.geometry import ViewGeometry
from worldloom.render.camera import Intrinsics
from worldloom.render.rasteriser import Rasteriser

LENS = Intrinsics.from_field_of_view(128, 96, 90)  # at a depth of 2, it spans x from -2 to 2


def front_of(box):
    x0, y0, z, x1, y1, _ = box
    return quad([(x0, y0, z), (x0, y1, z), (x1, y1, z), (x1, y0, z)])


def view_of(*boxes):
    mesh = joined(poster(5), *map(front_of, boxes))  # the boxes have the ids from 1
    view = Rasteriser(mesh).render(np.eye(4), LENS)
    return ViewGeometry(np.eye(4), LENS.matrix, *LENS[:2], view.depth, view.objects)


CUBE = (-0.5, -0.5, 2, 0.5, 0.5, 3)
CASES = {
    "in the open": (True, CUBE),
    "cut off a little": (True, (1.2, -0.5, 2, 2.2, 0.5, 2.2)),
    "its centre out of the frame": (False, (1.6, -0.5, 2, 2.7, 0.5, 2.2)),
    "a corner hidden": (True, CUBE, (0.1, 0.1, 1, 1, 1, 1.1)),
    "nearly all hidden": (False, CUBE, (-0.18, -1, 1, 1, 1, 1.1)),
    "tiny": (False, (0, 0, 2, 0.12, 0.12, 2.1)),
    "a sliver": (False, (0, -1, 2, 0.06, 1, 2.1)),
    "behind the camera": (False, (-0.5, -0.5, -3, 0.5, 0.5, -2)),
}


@pytest.mark.parametrize("case", CASES)
def test_only_a_thing_that_can_be_made_out_is_clear(case):
    is_clear, box, *others = CASES[case]
    assert view_of(box, *others).clear_objects({1: box}) == ({1} if is_clear else set())


def test_an_empty_box_is_clear_unless_something_stands_before_it():
    assert view_of().clear_boxes({7: CUBE}) == {7}
    assert view_of((-1, -1, 1, 1, 1, 1.1)).clear_boxes({7: CUBE}) == set()
    assert view_of().clear_boxes({}) == view_of().clear_objects({7: CUBE}) == set()
