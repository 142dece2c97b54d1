from dataclasses import replace

import numpy as np
import pytest

from tests.render.shapes import SCENES, flipped, joined, level, poster, quad, shared_scene
from worldloom.render.camera import pose_matrix
from worldloom.render.overhead import floor_height, overhead_camera
from worldloom.render.rasteriser import Rasteriser

CEILING = flipped(level(3.5))
FLOORS_AT_ONE_METRE = {
    "a room": joined(level(1), CEILING),
    "a stray piece below": joined(level(-2, half=0.2), level(1), CEILING),
    "a thin slab": joined(flipped(level(0.95, half=2.1)), level(1), CEILING),
    "a thick slab": joined(flipped(level(0.6, half=2.1)), level(1), CEILING),
    "more bed than floor": joined(level(1, half=1), level(1.5, half=1.3)),
    "a rug": joined(level(1), level(1.02, half=1)),
    "two storeys": joined(level(1), CEILING, level(3.7), flipped(level(6))),
    "the other winding": flipped(joined(level(1), CEILING)),
    "only a wall": quad([(0, 0, 3), (0, 0, 1), (1, 0, 1), (1, 0, 3)]),
}


def from_above(mesh, size=64):
    pose, intrinsics, near = overhead_camera(mesh, size)
    assert pose[3:] == (180, 0, 0)
    assert (intrinsics.width, intrinsics.height, intrinsics.fx) == (size, size, intrinsics.fy)
    return Rasteriser(mesh).render(pose_matrix(pose), intrinsics, near=near)


def assert_framed(view):
    """The scene touches no border, yet spans most of the picture."""
    rows, columns = np.nonzero(view.depth)
    size = len(view.depth)
    assert min(rows.min(), columns.min()) > 0 and max(rows.max(), columns.max()) < size - 1
    assert max(np.ptp(rows), np.ptp(columns)) > 0.6 * size


@pytest.mark.parametrize("case", FLOORS_AT_ONE_METRE)
def test_floor_height(case):
    assert floor_height(FLOORS_AT_ONE_METRE[case]) == pytest.approx(1)


@pytest.mark.parametrize("ceiling", [1.9, 2.4, 6])
def test_the_ceiling_is_cut_away_and_the_furniture_stays(ceiling):
    room = joined(level(0, half=3), level(1.6, half=0.5), flipped(level(ceiling, half=3)))
    view = from_above(replace(room, vertices=room.vertices + np.float32([40, -7, 12])))
    assert set(view.objects.flat) == {-1, 0, 1}
    assert_framed(view)


def test_north_is_up_and_east_is_right():
    marker = poster(0.5, half=0.3)
    marker = replace(marker, vertices=marker.vertices + np.float32([1, 1, 0]))
    rows, columns = np.nonzero(from_above(joined(level(0), marker)).objects == 1)
    assert rows.max() < 32 < columns.min()


@pytest.mark.parametrize("name", SCENES)
def test_real_scenes_are_framed_and_show_their_floor(name):
    mesh = shared_scene(name)
    assert floor_height(mesh) == pytest.approx(0, abs=0.02)
    view = from_above(mesh, 128)
    assert_framed(view)
    heights = overhead_camera(mesh, 128).pose[2] - view.depth[view.depth > 0]
    assert (heights < 0.1).mean() > 0.4
