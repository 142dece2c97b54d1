from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import ConvexHull

from tests.needs import library
from tests.render.shapes import (
    BLUE,
    GREEN,
    RED,
    SCENES,
    WHITE,
    chequers,
    flipped,
    joined,
    level,
    mesh_of,
    poses_within,
    poster,
    quad,
    shared_scene,
)
from worldloom.render.camera import VIEWSUITE_INTRINSICS, Intrinsics, pose_matrix
from worldloom.render.rasteriser import Rasteriser

SQUARE = Intrinsics.from_field_of_view(32, 32, 90)
AHEAD = np.eye(4)


def render(mesh, intrinsics=SQUARE, camera=AHEAD, **options):
    return Rasteriser(mesh).render(camera, intrinsics, **options)


def rays(intrinsics):
    """Through each pixel's centre, in camera space, with a Z of 1."""
    width, height, fx, fy, cx, cy = intrinsics
    x, y = np.meshgrid(np.arange(width) + 0.5, np.arange(height) + 0.5)
    return np.stack([(x - cx) / fx, (y - cy) / fy, np.ones_like(x)], axis=2)


def trace(mesh, camera, intrinsics, near):
    """Depth and colour by testing every ray against every triangle, in double precision."""
    a, b, c = ((mesh.vertices - camera[:3, 3]) @ camera[:3, :3])[mesh.triangles.T]
    volumes = np.stack([rays(intrinsics) @ np.cross(*e).T for e in ((b, c), (c, a), (a, b))], -1)
    weights = volumes / volumes.sum(axis=-1, keepdims=True)
    depths = (weights * np.stack([a[:, 2], b[:, 2], c[:, 2]], axis=1)).sum(axis=-1)
    depths[(weights < 0).any(axis=-1) | (depths < near)] = np.inf
    nearest = depths.argmin(axis=2)
    rows, columns = np.indices(nearest.shape)
    depth, weights = depths[rows, columns, nearest], weights[rows, columns, nearest]
    colour = (weights[..., None] * mesh.colours[mesh.triangles[nearest]]).sum(axis=2)
    hit = np.isfinite(depth)
    return np.where(hit, depth, 0), np.where(hit[..., None], colour, 255)


def test_a_view_holds_colour_depth_and_objects_on_a_white_background():
    view = render(joined(poster(4, half=2, colours=RED), poster(2, half=0.5, colours=BLUE)))
    objects = np.full((32, 32), -1)
    objects[8:24, 8:24], objects[12:20, 12:20] = 0, 1
    assert (view.colour.dtype, view.depth.dtype, view.objects.dtype) == ("u1", "f4", "i4")
    assert np.array_equal(view.objects, objects)
    assert np.array_equal(view.colour, np.array([RED, BLUE, WHITE])[objects])
    assert view.depth == pytest.approx(np.array([4, 2, 0])[objects])


@pytest.mark.parametrize("mesh", [mesh_of([], []), mesh_of([(0, 0, 1)], [(0, 0, 0)]), poster(-1)])
def test_nothing_in_sight_gives_a_blank_view(mesh):
    view = render(mesh)
    assert (view.colour == 255).all() and not view.depth.any() and (view.objects == -1).all()


def test_both_sides_show_and_backs_are_counted():
    front = poster(2, half=1, colours=GREEN)
    views = render(front), render(flipped(front))
    assert np.array_equal(views[0].colour, views[1].colour)
    assert [view.back_share for view in views] == [0, 0.25]
    assert render(flipped(poster(1, half=9)), SQUARE.resized(5, 7)).back_share == 1


def test_intrinsics_place_a_square_on_known_pixels():
    view = render(poster(2, half=0.2), Intrinsics(37, 23, fx=50, fy=30, cx=10, cy=15))
    expected = np.zeros((23, 37), bool)
    expected[12:18, 5:15] = True
    assert np.array_equal(view.depth > 0, expected)
    assert all(image.flags.c_contiguous for image in view[:3])


def test_the_near_plane_cuts_through_a_floor_that_passes_under_the_eye():
    view = render(level(0, half=500), camera=pose_matrix((0, 0, 1, -90, 0, 0)), near=2)
    depth = 1 / rays(SQUARE)[..., 1]
    assert view.depth == pytest.approx(np.where(depth >= 2, depth, 0), rel=1e-3)


def test_what_the_near_plane_cuts_away_hides_nothing():
    mesh = joined(poster(1, colours=RED), poster(3, colours=BLUE))
    assert (render(mesh, near=0.9).colour == RED).all()
    assert (render(mesh, near=1.1).colour == BLUE).all()


def test_a_texture_starts_at_the_top_left_and_is_multiplied_by_the_vertex_colour():
    texture = np.random.default_rng(0).integers(0, 256, (32, 32, 3))
    assert np.array_equal(render(poster(1, texture=texture)).colour, texture)
    tinted = render(poster(1, texture=texture, colours=(255, 51, 0))).colour
    assert tinted == pytest.approx(texture * (1, 0.2, 0), abs=0.51)


def test_each_triangle_has_its_own_texture_or_none():
    view = render(
        joined(
            poster(3, half=2.9, texture=np.full((5, 3, 3), RED)),
            poster(2, half=1.3, colours=GREEN),
            poster(1, half=0.3, texture=[[BLUE]]),
        )
    )
    assert set(view.objects.flat) >= {0, 1, 2}
    assert np.array_equal(view.colour, np.array([RED, GREEN, BLUE, WHITE])[view.objects])


@pytest.mark.parametrize("repeats", [1, 2, -2])
def test_magnified_textures_are_bilinear_and_repeat(repeats):
    view = render(poster(1, texture=[[(0, 0, 0), WHITE]], repeats=repeats))
    u = (np.arange(32) + 0.5) / 32 * repeats
    expected = np.interp(u, [0.25, 0.75], [0, 255], period=1)
    assert view.colour[7, :, 0] == pytest.approx(expected, abs=1)


@pytest.mark.parametrize("side", [64, 100, 256])
def test_minified_textures_average_instead_of_aliasing(side):
    colour = render(poster(1, texture=chequers(side), repeats=1.37)).colour
    assert np.abs(colour - 127.5).max() < 8


def test_detail_fades_smoothly_from_one_mipmap_to_the_next():
    # At √2 texels to a pixel, the sharp level and the next, which is plain grey, blend equally.
    sharp = render(poster(1, texture=chequers(32))).colour
    between = render(poster(1, texture=chequers(32), repeats=2**0.5)).colour
    assert np.ptp(sharp) == 255
    assert 100 < np.ptp(between) <= 128


def test_textures_are_perspective_correct():
    ramp = np.repeat(np.arange(256)[None, :, None], 3, axis=2)
    wall = quad([(-1, -9, 1), (-1, 9, 1), (-1, 9, 9), (-1, -9, 9)], texture=ramp)
    view = render(wall, SQUARE.resized(256, 256))
    away_from_the_seam = (view.depth > 1.2) & (view.depth < 7)
    expected = (view.depth[away_from_the_seam] - 1) / 8 * 256 - 0.5
    assert away_from_the_seam.sum() > 10_000
    assert view.colour[away_from_the_seam, 0] == pytest.approx(expected, abs=3)


@pytest.mark.parametrize("repeats", [np.nan, np.inf, 1e30, -1e-12])
def test_wild_texture_coordinates_stay_within_their_texture(repeats):
    with np.errstate(invalid="ignore"):
        wild = poster(1, texture=np.full((4, 4, 3), RED), repeats=repeats)
    neighbour = poster(-1, texture=[[BLUE]])
    assert (render(joined(neighbour, wild, neighbour)).colour == RED).all()


@pytest.mark.parametrize("seed", range(12))
def test_random_triangles_match_a_ray_tracer(seed):
    random = np.random.default_rng(seed)
    count = random.integers(1, 400)
    sizes = 10 ** random.uniform(-1.3, 0.5, (count, 1, 1))
    corners = random.normal(0, 2, (count, 1, 3)) + random.normal(size=(count, 3, 3)) * sizes
    colours = random.integers(0, 256, (3 * count, 3))
    mesh = mesh_of(corners.reshape(-1, 3), np.arange(3 * count).reshape(-1, 3), colours)
    camera = pose_matrix([*random.normal(size=3), *random.uniform(-180, 180, 3)])
    intrinsics = Intrinsics(*random.integers(20, 50, 2), *random.uniform(10, 40, 4))
    near = random.uniform(0.01, 1)

    view = render(mesh, intrinsics, camera, near=near)
    depth, colour = trace(mesh, camera, intrinsics, near)
    same = np.isclose(view.depth, depth, rtol=1e-4) & (np.abs(view.colour - colour) < 0.6).all(2)
    assert (~same).sum() <= 1  # A pixel's centre may fall right on an edge.


@pytest.mark.parametrize(("depth", "shows"), [(2.99, True), (3.01, False)])
def test_culling_spares_a_cluster_just_in_front_of_a_wall_that_was_drawn_first(depth, shows):
    # The wall's cluster starts at the eye, thanks to the floor; the small squares form their own.
    wall, floor = poster(3, half=9), quad([(-9, 4, 3), (-9, 4, 0), (9, 4, 0), (9, 4, 3)])
    squares = [poster(depth, half=0.1, colours=RED)] * 64
    view = render(joined(*squares, wall, floor))
    assert (view.colour[16, 16] == RED).all() == shows


@pytest.mark.parametrize("corners", [30, 1000, 30_000])
def test_a_closed_surface_has_no_cracks(corners):
    random = np.random.default_rng(corners)
    points = random.normal(size=(corners, 3))
    points *= 5 / np.linalg.norm(points, axis=1, keepdims=True)
    rasteriser = Rasteriser(mesh_of(points + 100, ConvexHull(points).simplices))
    for _ in range(20):
        camera = pose_matrix([*random.uniform(99, 101, 3), *random.uniform(-180, 180, 3)])
        assert rasteriser.render(camera, VIEWSUITE_INTRINSICS).depth.all()


@pytest.mark.parametrize("slope", [0, 0.004])
def test_no_pixel_slips_through_a_corner_that_lies_on_its_centre(slope):
    intrinsics = Intrinsics(130, 130, 97.3, 101.7, 64.2, 66.1)
    grid = np.arange(130 * 130).reshape(130, 130)
    points = rays(intrinsics) * (3.7 + slope * np.arange(130))[:, None, None]
    a, b, c, d = (
        part.ravel() for part in (grid[:-1, :-1], grid[1:, :-1], grid[1:, 1:], grid[:-1, 1:])
    )
    mesh = mesh_of(points.reshape(-1, 3), np.hstack([[a, b, c], [a, c, d]]).T)
    assert render(mesh, intrinsics).depth[1:-1, 1:-1].all()


def test_a_view_depends_on_nothing_before_it_and_is_not_overwritten():
    mesh = joined(poster(3, half=2, texture=chequers(8)), poster(2, half=0.5, colours=RED))
    rasteriser, aside = Rasteriser(mesh), pose_matrix((1, 0, 0, 0, 20, 0))
    first = rasteriser.render(AHEAD, SQUARE)
    rasteriser.render(aside, SQUARE)
    rasteriser.render(aside, SQUARE.resized(70, 50))
    for view in (first, rasteriser.render(AHEAD, SQUARE)):
        assert all(map(np.array_equal, view, render(mesh)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"triangles": np.array([(0, 1, 2), (0, 2, 4)])}, "names a vertex"),
        ({"triangles": np.array([(0, 1, 2), (0, 2, -1)])}, "names a vertex"),
        ({"texture_ids": np.array([0, 0])}, "names a texture"),
        ({"vertices": np.full((4, 3), np.nan)}, "not finite"),
        ({"uvs": np.zeros((3, 2))}, "shapes"),
        ({"textures": (np.zeros((2, 2), np.uint8),)}, "must be RGB"),
    ],
)
def test_a_malformed_mesh_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        Rasteriser(replace(poster(1), **change))


@pytest.mark.parametrize(("size", "near"), [(0, 0.05), (8, 0)])
def test_an_impossible_camera_is_refused(size, near):
    with pytest.raises(ValueError, match="cannot render"):
        render(poster(1), SQUARE.resized(size, size), near=near)


@pytest.mark.parametrize("name", SCENES)
def test_depth_agrees_with_open3d(name):
    mesh, near = shared_scene(name), 0.05
    scene = library("open3d").t.geometry.RaycastingScene(nthreads=1)
    scene.add_triangles(mesh.vertices, mesh.triangles.astype(np.uint32))
    rasteriser, coverage = Rasteriser(mesh), []
    for camera in poses_within(mesh, 12):
        directions = rays(VIEWSUITE_INTRINSICS) @ camera[:3, :3].T
        cast = np.dstack([camera[:3, 3] + near * directions, directions]).astype(np.float32)
        expected = np.nan_to_num(
            scene.cast_rays(cast, nthreads=1)["t_hit"].numpy() + near, posinf=0
        )
        depth = rasteriser.render(camera, VIEWSUITE_INTRINSICS, near=near).depth
        assert (np.abs(depth - expected) < 0.01).mean() >= 0.999
        coverage.append((expected > 0).mean())
    assert np.mean(coverage) > 0.3
