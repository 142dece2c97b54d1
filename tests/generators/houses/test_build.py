import json
import os
import random
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np

from worldloom.generators.houses import House, build_mesh
from worldloom.generators.houses.catalogue import CATALOGUE
from worldloom.render.camera import Intrinsics, pose_matrix
from worldloom.render.overhead import overhead_camera
from worldloom.render.rasteriser import Rasteriser
from worldloom.render.usability import flaw_of

CAMERA = Intrinsics.from_field_of_view(96, 96, 75)

PRINT_DIGEST = """
import hashlib, random
from worldloom.generators.houses import build_mesh, draw_house
house = draw_house(random.Random(5), (4, 4))
*arrays, textures, _ = vars(build_mesh(house)).values()
data = b"".join(array.tobytes() for array in (*arrays, *textures))
print(hashlib.sha256(house.model_dump_json().encode() + data).hexdigest())
"""


def free_point(house, rng, margin, heights):
    while True:
        x0, y0, x1, y1 = rng.choice(house.rooms).bounds
        point = (
            rng.uniform(x0 - 0.2, x1 + 0.2),
            rng.uniform(y0 - 0.2, y1 + 0.2),
            rng.uniform(*heights),
        )
        if house.is_free(*point, margin):
            return point


def test_a_stored_house_rebuilds_the_same_mesh(built):
    for house, mesh in built[:4]:
        restored = House.model_validate(json.loads(json.dumps(house.model_dump(mode="json"))))
        assert restored == house
        np.testing.assert_equal(vars(build_mesh(restored)), vars(mesh))


def test_a_house_stored_earlier_still_looks_the_same():
    """Stored runs are verified by rebuilding, so a new look needs a new name in the spec."""
    stored = Path(__file__).with_name("stored_house.json").read_text()
    mesh = build_mesh(House.model_validate_json(stored))
    pixels = np.concatenate(mesh.textures, axis=None)
    totals = [
        np.abs(part).sum(dtype=float) for part in (mesh.vertices, mesh.uvs, mesh.colours, pixels)
    ]
    assert len(mesh.triangles) == 20442
    expected = [244433.3, 45664.4, 8887605.0, 262123163.0]
    np.testing.assert_allclose(totals, expected, rtol=1e-5)


def test_the_hash_seed_changes_nothing():
    digests = {
        subprocess.check_output(
            [sys.executable, "-c", PRINT_DIGEST], env={**os.environ, "PYTHONHASHSEED": seed}
        )
        for seed in ("1", "2")
    }
    assert len(digests) == 1


def test_meshes_are_well_formed(built):
    for _, mesh in built:
        assert np.isfinite(mesh.vertices).all() and np.isfinite(mesh.uvs).all()
        assert len(mesh.vertices) == len(mesh.colours) == len(mesh.uvs) > mesh.triangles.max()
        assert len(mesh.triangles) == len(mesh.texture_ids) == len(mesh.object_ids)
        assert mesh.texture_ids.max() == len(mesh.textures) - 1
        assert {texture.shape for texture in mesh.textures} == {(64, 64, 3), (128, 128, 3)}


def test_each_box_fits_its_objects_triangles(built):
    assert {piece.name for house, _ in built for piece in house.furniture} == set(CATALOGUE)
    for house, mesh in built:
        assert mesh.object_ids.max() == len(house.furniture)
        for object_id, piece in enumerate(house.furniture, start=1):
            points = mesh.vertices[mesh.triangles[mesh.object_ids == object_id]].reshape(-1, 3)
            slack = np.r_[points.min(axis=0) - piece.box[:3], piece.box[3:] - points.max(axis=0)]
            assert slack.min() > -1e-5 and slack.max() < 0.06, piece


def test_all_but_the_rugs_is_watertight_and_wound_one_way(built):
    """Then every edge is walked as often in one direction as in the other."""
    for house, _ in built[:5]:
        mesh = build_mesh(house.model_copy(update={"rugs": ()}))
        _, welded = np.unique(mesh.vertices + 0.0, axis=0, return_inverse=True)
        start = welded.ravel()[mesh.triangles]
        end = np.roll(start, 1, axis=1)
        forwards, backwards = (start << 32) + end, (end << 32) + start
        assert np.array_equal(np.sort(forwards, axis=None), np.sort(backwards, axis=None))


def test_no_two_faces_fight_over_one_plane(built):
    """Looks for rectangles that face the same way, lie in one plane, and overlap where seen."""
    fights = Counter()
    for house, mesh in built:
        unfurnished = house.model_copy(update={"furniture": ()})
        corners = mesh.vertices[mesh.triangles].astype(float)
        low, high = corners.min(axis=1), corners.max(axis=1)
        normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        on_corners = ((corners == low[:, None]) | (corners == high[:, None])).all(axis=(1, 2))
        planes = {}
        for index in np.flatnonzero(on_corners & ((low == high).sum(axis=1) == 1)):
            axis = np.abs(normals[index]).argmax()
            key = axis, np.sign(normals[index, axis]), round(float(low[index, axis]), 4)
            planes.setdefault(key, []).append(index)
        for (axis, sign, level), members in planes.items():
            if axis == 2 and level in (0, house.height):
                continue  # floors and ceilings: large, and one grid, as the test above shows
            a, b = low[members], high[members]
            starts, stops = np.maximum(a[:, None], a), np.minimum(b[:, None], b)
            overlapping = (stops - starts > 1e-4).sum(axis=2) == 2
            # Each rectangle is two triangles in a row, which share their bounds.
            for i, j in np.argwhere(np.triu(overlapping, 2)):
                before = (starts[i, j] + stops[i, j]) / 2 + 0.002 * sign * np.eye(3)[axis]
                if unfurnished.is_free(*before, margin=0.001):
                    owner = mesh.object_ids[members[i]]
                    fights[house.furniture[owner - 1].name if owner else tuple(before)] += 1
    assert not fights


def test_from_free_space_one_sees_neither_void_nor_back_faces(built):
    rng = random.Random(0)
    for house, mesh in built:
        rasteriser = Rasteriser(mesh)
        for _ in range(25):
            angles = [rng.uniform(-180, 180) for _ in range(3)]
            pose = pose_matrix((*free_point(house, rng, 0.15, (0, house.height)), *angles))
            view = rasteriser.render(pose, CAMERA)
            assert (view.depth > 0).all()
            assert view.back_share < 0.002


def test_from_outdoors_or_inside_furniture_one_sees_back_faces(built):
    cupboards = 0
    for house, mesh in built:
        rasteriser = Rasteriser(mesh)
        x0, y0, x1, _ = min((room.bounds for room in house.rooms), key=lambda bounds: bounds[1])
        points = [((x0 + x1) / 2, y0 - 1, 1.2)]
        for piece in house.furniture:
            if piece.name in ("wardrobe", "fridge"):
                points.append(np.reshape(piece.box, (2, 3)).mean(axis=0))
                cupboards += 1
        for point in points:
            # From within, a door's inner face may hide the back face that it touches.
            poses = (pose_matrix((*point, -90, 0, yaw)) for yaw in (0, 180))
            assert max(rasteriser.render(pose, CAMERA).back_share for pose in poses) > 0.5
    assert cupboards


def test_nearly_every_eye_level_view_is_usable_unless_it_is_a_close_up(built):
    rng, flaws = random.Random(0), Counter()
    for house, mesh in built:
        rasteriser = Rasteriser(mesh)
        for _ in range(30):
            pose = (*free_point(house, rng, 0.5, (1.3, 1.6)), -100, 0, rng.uniform(0, 360))
            flaws[flaw_of(rasteriser.render(pose_matrix(pose), CAMERA))] += 1
    assert flaws[None] + flaws["close_up"] > 0.9 * flaws.total()
    assert flaws[None] > 0.7 * flaws.total()


def test_the_view_from_above_shows_most_of_the_furniture(built):
    for house, mesh in built[:5]:
        pose, intrinsics, near = overhead_camera(mesh, 256)
        seen = np.unique(Rasteriser(mesh).render(pose_matrix(pose), intrinsics, near=near).objects)
        assert (seen > 0).sum() > 0.8 * len(house.furniture)


def test_furniture_casts_a_shadow_on_the_floor(built):
    house = built[0][0].model_copy(update={"rugs": ()})
    piece = max(
        house.furniture, key=lambda piece: np.prod(np.subtract(piece.box[3:], piece.box[:3]))
    )
    others = tuple(other for other in house.furniture if other is not piece)

    def brightness_under_piece(furniture):
        mesh = build_mesh(house.model_copy(update={"furniture": furniture}))
        shell = np.unique(mesh.triangles[mesh.object_ids == 0])
        points = mesh.vertices[shell]
        under = ((points >= piece.box[:3]) & (points <= piece.box[3:])).all(axis=1)
        return mesh.colours[shell[under]].mean()

    assert brightness_under_piece(house.furniture) < 0.85 * brightness_under_piece(others)
