"""OpenGL against the rasteriser, on whatever EGL offers: with no GPU, that is llvmpipe."""

import gc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from tests.needs import opengl
from tests.render.shapes import (
    BLUE,
    GREEN,
    RED,
    SCENES,
    chequers,
    flipped,
    joined,
    level,
    mesh_of,
    poses_within,
    poster,
    shared_scene,
)
from worldloom.core.errors import WorldloomError
from worldloom.render.camera import NEAR, VIEWSUITE_INTRINSICS, Intrinsics, pose_matrix
from worldloom.render.gl import context as module
from worldloom.render.gl.context import GlContext
from worldloom.render.rasteriser import Rasteriser
from worldloom.render.usability import flaw_of

SQUARE = Intrinsics.from_field_of_view(32, 32, 90)
AHEAD, STANDING = np.eye(4), pose_matrix((0.1, 0.2, 1, -100, 3, 20))
NOISE = np.random.default_rng(0).integers(0, 256, (21, 50, 3))
CASES = {
    "nothing": (mesh_of([], []), AHEAD, SQUARE, NEAR),
    "objects": (
        joined(poster(4, 2, colours=RED), poster(2, 0.5, colours=BLUE)),
        AHEAD,
        SQUARE,
        NEAR,
    ),
    "back": (flipped(poster(2, half=1, colours=GREEN)), AHEAD, SQUARE, NEAR),
    "lens": (poster(2, 0.2, colours=RED), AHEAD, Intrinsics(37, 23, 50, 30, 10, 15), NEAR),
    "near plane": (level(0, half=50, colours=BLUE), STANDING, SQUARE, 2.0),
    "far away": (poster(5000, colours=RED), AHEAD, SQUARE, NEAR),
    "magnified": (poster(1, texture=NOISE[:3, :5], repeats=-2), AHEAD, SQUARE, NEAR),
    "between mipmaps": (poster(1, texture=chequers(32), repeats=1.3), AHEAD, SQUARE, NEAR),
    "receding": (
        level(0, 9, texture=NOISE, colours=(255, 99, 9), repeats=3),
        STANDING,
        SQUARE,
        NEAR,
    ),
    "several textures": (
        joined(poster(3, 2.9, texture=NOISE), poster(2, 1.3), poster(1, 0.3, texture=[[BLUE]])),
        *(AHEAD, SQUARE, NEAR),
    ),
}


@pytest.fixture(scope="module")
def context():
    started = GlContext(opengl().position)
    yield started
    started.close()


@pytest.mark.parametrize("case", CASES)
def test_small_scenes_match_the_rasteriser(context, case):
    mesh, camera, intrinsics, near = CASES[case]
    [view] = context.render(mesh, [camera], intrinsics, near)
    expected = Rasteriser(mesh).render(camera, intrinsics, near=near)
    assert [layer.dtype for layer in view[:3]] == [layer.dtype for layer in expected[:3]]
    same = (np.abs(view.colour.astype(int) - expected.colour) <= 3).all(axis=2)
    same &= np.isclose(view.depth, expected.depth, rtol=1e-3) & (view.objects == expected.objects)
    assert (~same).sum() <= 1  # A pixel's centre may fall right on an edge.
    assert view.back_share == expected.back_share


@pytest.mark.parametrize("name", SCENES)
def test_the_shared_scenes_match_the_rasteriser(context, name):
    mesh, intrinsics = shared_scene(name), VIEWSUITE_INTRINSICS.resized(256, 256)
    rasteriser, cameras = Rasteriser(mesh), poses_within(mesh, 12)
    for camera, view in zip(cameras, context.render(mesh, cameras, intrinsics, NEAR), strict=True):
        expected = rasteriser.render(camera, intrinsics)
        assert np.abs(view.colour.astype(int) - expected.colour).mean() < 0.5
        assert (np.abs(view.depth - expected.depth) < 0.001).mean() > 0.998
        assert (view.objects == expected.objects).mean() > 0.998
        assert flaw_of(view) == flaw_of(expected)


def test_a_view_is_the_same_alone_and_anywhere_in_a_batch(context, monkeypatch):
    monkeypatch.setattr(module, "_MOST_PIXELS", 3 * 32 * 32)
    mesh = level(0, 9, texture=NOISE)
    cameras = [pose_matrix((0, 0, 1, -110, 0, yaw)) for yaw in range(0, 70, 10)]

    def alone(camera):
        return context.render(mesh, [camera], SQUARE, NEAR)[0]

    together = context.render(mesh, cameras, SQUARE, NEAR)
    assert len({view.colour.tobytes() for view in together}) == len(cameras)
    with ThreadPoolExecutor(1) as elsewhere:  # a context belongs to no thread
        for first, second in zip(together, elsewhere.map(alone, cameras), strict=True):
            assert all(map(np.array_equal, first, second))


def test_a_mesh_leaves_the_card_when_it_is_dropped(context):
    kept = poster(1)
    gc.collect()
    context.render(kept, [AHEAD], SQUARE, NEAR)
    context.render(poster(2), [AHEAD], SQUARE, NEAR)
    assert len(context._gl.objects) == 6  # two buffers, their array and three lists wait to go
    context.render(kept, [AHEAD], SQUARE, NEAR)
    assert not context._gl.objects


def test_meshes_that_cannot_be_drawn_are_refused(context, monkeypatch):
    with pytest.raises(ValueError, match="names a vertex"):
        context.render(replace(poster(1), triangles=np.full((2, 3), 4)), [AHEAD], SQUARE, NEAR)
    monkeypatch.setattr(context, "_largest", 32)
    with pytest.raises(WorldloomError, match="has room for 1,024; shrink its textures"):
        context.render(poster(1, texture=NOISE), [AHEAD], SQUARE, NEAR)
