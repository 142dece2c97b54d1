"""A user's kinds that say awkward things. Runs name them by module path."""

import io
import json

from PIL import Image

from worldloom.agents import Agent
from worldloom.core.abilities import Dynamics, HasState
from worldloom.core.environment import Generator, Outcome, SceneDraft
from worldloom.core.observations import IMAGE, Drawing, Observation, Picture
from worldloom.core.settings import operational

MARKUP = (
    "</script><!--<script>window.ran=1</script><img id=planted src=x onerror=window.ran=1>$data"
)


def colour_at(step):
    return (step * 40 % 256, 90, 200)


class Climb(HasState):
    step_number = 0

    def observe(self):
        return self.scene.show(self.state())

    def step(self, action):
        self.step_number += 1
        if self.instance["breaks"] and self.step_number == 2:
            raise RuntimeError(f"the step gave way {MARKUP}")
        return Outcome()

    def state(self):
        return json.dumps({"step": self.step_number, "note": MARKUP})


class Staircase(Dynamics):
    environment_class = Climb
    task, rules, actions = "Climb.", MARKUP, ("up",)

    def draw_instances(self, rng, count):
        return [{"breaks": False}, {"breaks": True}][:count]

    def outcomes(self, state, action):
        return [(json.dumps({"step": json.loads(state)["step"] + 1, "note": MARKUP}), 1.0)]

    def show(self, state):
        def draw():
            encoded = io.BytesIO()
            Image.new("RGB", (24, 16), colour_at(json.loads(state)["step"])).save(encoded, "png")
            return Drawing(encoded.getvalue())

        return Observation(f"{MARKUP} {IMAGE}\n{MARKUP}", (Picture(state, draw),))


class Stairs(Generator):
    scene_class = Staircase

    def draw_scene(self, rng):
        return SceneDraft({"id": rng.random()}, split_key=str(rng.random()))


class Talker(Agent):
    says: str = MARKUP
    times: int = 1
    action: str = "up"
    endpoint: str = operational("")

    def policy(self, explored):
        return lambda episode, rng: f"{self.says * self.times}<action>{self.action}</action>"
