import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from tests import needs
from tests.render.sample_files import Gltf, load, load_path, ply, rgb_columns, room
from worldloom.render.fingerprint import cloud_fingerprint, mesh_fingerprint


def fingerprint(files, **declared):
    return mesh_fingerprint(load(files, **declared)).key


def test_copies_agree_whatever_their_format_colours_order_units_and_place():
    (vertices, quads), rng = room(), np.random.default_rng(0)
    order = rng.permutation(len(vertices))
    triangles = np.vstack([quads[:, [1, 2, 3]], quads[:, [1, 3, 0]]])  # the other diagonal
    paint = rgb_columns(rng.integers(256, size=vertices.shape))
    obj = [f"v {x:.4f} {y:.4f} {z:.4f}" for x, y, z in vertices[order] * 100]
    obj += [f"f {a} {b} {c} {d}" for a, b, c, d in np.argsort(order)[quads[::-1]] + 1]
    turned = Rotation.from_euler("z", 33, degrees=True).apply(vertices) + np.array([40, -7, 1])
    copies = {
        fingerprint({"a.ply": ply(vertices, quads)}),
        fingerprint({"a.ply": ply(turned, triangles, "binary_big_endian", vertex=paint)}),
        fingerprint({"a.obj": "\n".join(obj)}, units="cm"),
        fingerprint({"a.glb": Gltf(vertices[:, [0, 2, 1]] * [1, 1, -1], triangles).glb()}),
    }
    assert len(copies) == 1


def test_rooms_of_other_sizes_or_with_other_furniture_differ():
    rooms = [room((6 + step / 5, 5, 2.6)) for step in range(10)]
    rooms += [room(furniture=[((x, 1, 0), (x + 1, 2, 1.5))]) for x in (0.2, 1.2, 2.2)]
    assert len({fingerprint({"a.ply": ply(*each)}) for each in rooms}) == len(rooms)


def test_a_flat_scene_has_a_fingerprint():
    floor = np.array([[0, 0, 0], [5, 0, 0], [4, 3, 0], [0, 2, 0]])
    both = [floor, Rotation.from_euler("x", 20, degrees=True).apply(floor)]
    assert len({fingerprint({"a.ply": ply(each, [[0, 1, 2, 3]])}) for each in both}) == 1


@pytest.mark.parametrize("name", ["living_room.ply", "small_house.glb"])
def test_real_scenes_survive_rounding_to_five_decimals(name):
    mesh = load_path(needs.shared(f"data/scenes/{name}"))
    assert mesh_fingerprint(replace(mesh, vertices=mesh.vertices.round(5))) == mesh_fingerprint(
        mesh
    )


def test_a_copy_on_the_other_side_of_a_rounding_boundary_has_a_common_alias():
    mesh = load({"a.ply": ply(*room())})
    scales = np.linspace(1, 1.02, 60)
    series = [mesh_fingerprint(replace(mesh, vertices=mesh.vertices * each)) for each in scales]
    assert len({each.key for each in series}) > 2
    assert all(a.key in b.aliases for a, b in itertools.pairwise(series))
    assert set(series[0].aliases).isdisjoint(series[-1].aliases)


def test_clouds_agree_in_any_order():
    points, other = np.random.default_rng(0).random((2, 2000, 3)) * [5, 4, 2]
    assert cloud_fingerprint(points[::-1].round(5)).key == cloud_fingerprint(points).key
    assert set(cloud_fingerprint(other).aliases).isdisjoint(cloud_fingerprint(points).aliases)
