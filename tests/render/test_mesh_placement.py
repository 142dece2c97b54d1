"""Units and up axes: declared ones are applied, and evidently wrong ones are named."""

import numpy as np
import pytest

from tests import needs
from tests.render.sample_files import load, load_path, ply, room
from worldloom.core.errors import InputError
from worldloom.render.camera import Intrinsics, pose_matrix
from worldloom.render.rasteriser import Rasteriser

VERTICES, QUADS = room()
Y_UP = VERTICES[:, [0, 2, 1]] * [1, 1, -1]


def room_file(vertices):
    return {"room.ply": ply(vertices, QUADS)}


def test_one_room_as_y_up_millimetres_and_z_up_metres_gives_equal_depth():
    pose, camera = pose_matrix((5, 1, 1.5, -105, 0, 50)), Intrinsics.from_field_of_view(64, 64, 90)
    meshes = load(room_file(VERTICES)), load(room_file(Y_UP * 1000), up="y", units="mm")
    metres, millimetres = (Rasteriser(mesh).render(pose, camera) for mesh in meshes)
    assert metres.depth.min() > 1
    np.testing.assert_allclose(millimetres.depth, metres.depth, atol=1e-4)
    assert millimetres.back_share == 0


@pytest.mark.parametrize("up", ["x", "y", "z", "-x", "-y", "-z"])
def test_every_up_axis_is_a_rotation(up):
    mesh = load(room_file(VERTICES), up=up)
    heights = VERTICES[:, "xyz".index(up[-1])] * (-1 if "-" in up else 1)
    np.testing.assert_allclose(np.array(mesh.bounds)[:, 2], [heights.min(), heights.max()], 1e-6)
    signed_volume = np.linalg.det(mesh.vertices[mesh.triangles]).sum() / 6
    assert signed_volume == pytest.approx(-6 * 5 * 2.6 + 1.6 + 1.54, abs=1e-3)


@pytest.mark.parametrize(("units", "per_metre"), [("mm", 1000), ("cm", 100), ("in", 1 / 0.0254)])
def test_undeclared_units_are_suggested(units, per_metre):
    files = room_file(VERTICES * per_metre)
    with pytest.raises(
        InputError, match=rf"room\.ply: .*too large.*`units: {units}`.* 6 × 5 × 2.6"
    ):
        load(files)
    np.testing.assert_allclose(load(files, units=units).bounds[1], [6, 5, 2.6], rtol=1e-6)


def test_wrongly_declared_units_are_corrected():
    with pytest.raises(InputError, match=r"too small.*`units: m` would"):
        load(room_file(VERTICES), units="mm")
    with pytest.raises(InputError, match=r"too large.*`units: mm` would"):
        load(room_file(VERTICES * 1000), units="m")


@pytest.mark.parametrize(
    "size",
    [(0.8, 0.6, 0.3), (1.2, 1.2, 2.4), (3, 3, 30), (3, 6, 12), (1500, 8, 6), (800, 600, 60)],
    ids=["desk", "closet", "shaft", "stairwell", "tunnel", "district"],
)
def test_unusual_but_real_scenes_load(size):
    landings = [((0.1, 0.1, z), (0.9, 0.4, z + 0.02)) for z in (0.25, 0.5, 0.75)]
    vertices, quads = room((1, 1, 1), landings)
    assert load({"a.ply": ply(vertices * size, quads)}).bounds[1] == pytest.approx(size)


@pytest.mark.parametrize(
    ("size", "shelves"),
    [((2.2, 4, 3.5), ((0.2, 0.5, 0), (0.7, 3.5, 3))), ((3, 8, 9), ((0.3, 1, 0), (1, 7, 3)))],
    ids=["pantry", "tall hall"],
)
def test_a_narrow_room_furnished_on_one_side_is_upright(size, shelves):
    assert load({"a.ply": ply(*room(size, [shelves]))}).bounds[1] == pytest.approx(size)


def test_a_huge_scene_is_believed_once_its_units_are_declared():
    with pytest.raises(InputError, match="declare `units: m` if the size is right"):
        load(room_file(VERTICES * 50))
    assert load(room_file(VERTICES * 50), units="m").bounds[1][0] == 300


def test_a_furnished_room_on_its_side_is_named_unless_declared():
    with pytest.raises(InputError, match="on its side; declare `up: y`"):
        load(room_file(Y_UP))
    assert load(room_file(Y_UP), up="z").bounds[0][2] == -5


def test_a_real_house_on_its_side_is_named():
    house = load_path(needs.shared("data/scenes/small_house.glb"))
    toppled = house.vertices[:, [2, 0, 1]] * [-1, 1, -1]
    with pytest.raises(InputError, match="declare `up: -x`"):
        load({"a.ply": ply(toppled, house.triangles, "binary_little_endian")})


def test_map_coordinates_keep_their_precision():
    mesh = load(room_file(VERTICES + np.array([500_100.001, 5_400_020.002, 300])))
    np.testing.assert_allclose(mesh.bounds[0], [100.001, 20.002, 300], atol=1e-4)
