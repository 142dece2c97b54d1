"""A world with pictures and nothing else: say on which side the dot is."""

import numpy as np

from worldloom.generators import (
    Drawing,
    Environment,
    Generator,
    Observation,
    Outcome,
    Picture,
    Scene,
    SceneDraft,
)
from worldloom.render.images import encode_image


class Glance(Environment):
    def observe(self):
        row, column = self.instance["dot"]
        pixels = np.full((40, 40, 3), self.scene.spec["ground"], np.uint8)
        pixels[row : row + 6, column : column + 6] = 255
        picture = Picture(f"{row} {column}", lambda: Drawing(encode_image(pixels, "png")))
        return Observation("<image>", (picture,))

    def step(self, action):
        is_right = (action == "left") == (self.instance["dot"][1] < 17)
        return Outcome(float(is_right), ended=True, success=is_right)


class Sheet(Scene):
    environment_class = Glance
    rules = task = "Say on which side the dot is."
    actions = ("left", "right")

    def draw_instances(self, rng, count):
        return [{"dot": [3 * row, rng.choice((2, 7, 27, 32))]} for row in range(count)]


class Dots(Generator):
    scene_class = Sheet

    def draw_scene(self, rng):
        ground = rng.randrange(150)
        return SceneDraft({"ground": ground}, split_key=str(ground))
