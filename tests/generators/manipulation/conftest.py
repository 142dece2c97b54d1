import random

import pytest

from tests.needs import library
from worldloom.generators import ENVIRONMENTS


@pytest.fixture
def start():
    """Starts an episode in a newly drawn scene."""
    library("mujoco")

    def started(task, seed=0, **keys):
        settings = ENVIRONMENTS.parse({"kind": "manipulation", "task": task, **keys})
        rng = random.Random(seed)
        scene = settings.scene_class(settings, "table", settings.draw_scene(rng).spec)
        return scene.start(next(iter(scene.draw_instances(rng, 1))), seed)

    return started
