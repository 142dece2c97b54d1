"""An environment with no states and very short prompts, in which the left door always pays."""

import io

from PIL import Image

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

LEFT, RIGHT = "<action>left</action>", "<action>right</action>"


class Choosing(Environment):
    def __init__(self, scene, instance, seed):
        super().__init__(scene, instance, seed)
        self.opened = 0

    def observe(self):
        text = f"Reply {LEFT} or {RIGHT} ."
        if not self.scene.settings.pictures:
            return Observation(text)
        shade = (60 * self.instance["number"] + 25 * self.opened) % 256
        return Observation(f"<image> {text}", (Picture(str(shade), lambda: _plain(shade)),))

    def step(self, action):
        self.opened += 1
        return Outcome(float(action == "left"), success=action == "left")


class Hall(Scene):
    environment_class = Choosing
    task, rules, actions = "Pick.", "Doors.", ("left", "right")

    def draw_instances(self, rng, count):
        return [{"number": number} for number in range(count)]


class Doors(Generator):
    scene_class = Hall

    pictures: bool = False

    def draw_scene(self, rng):
        return SceneDraft({}, split_key=f"doors {self.pictures}")


def _plain(shade):
    file = io.BytesIO()
    Image.new("RGB", (16, 16), (shade, 255 - shade, 0)).save(file, "PNG")
    return Drawing(file.getvalue())


DOORS = {
    "kind": "tests.doors:Doors",
    "scenes": {"procedural": 1},
    "instances_per_scene": 4,
    "actions_per_turn": 1,
}
