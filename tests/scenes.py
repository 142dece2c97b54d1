"""Scenes for tests that need no run."""

import random

from worldloom.generators import ENVIRONMENTS


def make_scene(kind, seed=0, spec=None, **settings):
    generator = ENVIRONMENTS.parse({"kind": kind, **settings})
    spec = spec or generator.draw_scene(random.Random(seed)).spec
    return generator.scene_class(generator, f"test/{seed}", spec, None)
