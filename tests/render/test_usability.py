import numpy as np
import pytest

from tests.render.shapes import (
    RED,
    SCENES,
    chequers,
    flipped,
    joined,
    poses_within,
    poster,
    quad,
    shared_scene,
)
from worldloom.render.camera import VIEWSUITE_INTRINSICS, Intrinsics
from worldloom.render.rasteriser import Rasteriser
from worldloom.render.usability import flaw_of

PICTURE = chequers(4)
GRAIN = np.random.default_rng(0).integers(110, 140, (64, 64, 3))
SKIRTING = quad([(-2, 1, 2), (-2, 2, 2), (2, 2, 2), (2, 1, 2)], colours=RED)
SLANTING = quad([(-1, -3, 0.9), (-1, 3, 0.9), (3, 3, 2.1), (3, -3, 2.1)], texture=chequers(12))

CASES = {
    "a pattern": (poster(3, texture=PICTURE), None),
    "a picture on a white wall": (joined(poster(3), poster(2, half=0.8, texture=PICTURE)), None),
    "the picture with no wall": (poster(2, half=0.8, texture=PICTURE), "void"),
    "a scan with a margin of void": (poster(3, half=2.8, texture=PICTURE), None),
    "a scan that is a third holes": (poster(3, half=2.45, texture=PICTURE), "void"),
    "a pattern close up": (poster(1.5, texture=PICTURE), "close_up"),
    "a slanting pattern close up": (SLANTING, "close_up"),
    "a cupboard that hides most of a room": (
        joined(poster(4, texture=PICTURE), poster(0.8, half=0.67, texture=PICTURE)),
        "close_up",
    ),
    "a cupboard that hides some of it": (
        joined(poster(4, texture=PICTURE), poster(0.8, half=0.5, texture=PICTURE)),
        None,
    ),
    "nothing": (poster(-1), "void"),
    "a bare wall": (poster(2), "featureless"),
    "a bare wall that ends in void": (poster(3, half=2.8, colours=RED), "featureless"),
    "fine grain": (poster(2, texture=GRAIN), "featureless"),
    "one straight edge": (joined(poster(3), SKIRTING), "featureless"),
    "a pattern from behind": (flipped(poster(2, texture=PICTURE)), "inside"),
    "a pattern against the lens": (poster(0.2, texture=PICTURE), "inside"),
    "a small back face": (joined(poster(3, texture=PICTURE), flipped(poster(2, half=0.5))), None),
}


@pytest.mark.parametrize("size", [(32, 32), (160, 90), (512, 512)])
@pytest.mark.parametrize("case", CASES)
def test_verdict(case, size):
    mesh, flaw = CASES[case]
    intrinsics = Intrinsics.from_field_of_view(32, 32, 90).resized(*size)
    assert flaw_of(Rasteriser(mesh).render(np.eye(4), intrinsics)) == flaw


@pytest.mark.parametrize("name", SCENES)
def test_verdicts_on_real_scenes_hardly_depend_on_resolution(name):
    mesh = shared_scene(name)
    rasteriser, poses = Rasteriser(mesh), poses_within(mesh, 200)
    small, large = (
        [
            flaw_of(rasteriser.render(pose, VIEWSUITE_INTRINSICS.resized(size, size)))
            for pose in poses
        ]
        for size in (32, 512)
    )
    assert np.mean([a == b for a, b in zip(small, large, strict=True)]) >= 0.96
    assert set(large) == {None, "void", "inside", "featureless", "close_up"}
    assert large.count(None) > 10
