"""A user's own kinds, which the tests name by module path."""

import json
import os
import time
from pathlib import Path

from worldloom.agents import Agent
from worldloom.generators import (
    Dynamics,
    Generator,
    HasState,
    Observation,
    Outcome,
    SceneDraft,
)


class Walk(HasState):
    def __init__(self, scene, instance, seed):
        super().__init__(scene, instance, seed)
        self.at = instance["start"]

    def observe(self):
        return self.scene.show(self.state())

    def step(self, action):
        settings = self.scene.settings
        if self.instance["start"] < settings.broken and not os.environ.get("MENDED"):
            if settings.trouble == "hang":
                time.sleep(600)
            raise ZeroDivisionError("the floor gave way")
        self.at = json.loads(self.scene.outcomes(self.state(), action)[0][0])["at"]
        arrived = self.at == self.scene.spec["length"]
        return Outcome(float(arrived), ended=arrived, success=arrived)

    def state(self):
        return json.dumps({"at": self.at})


class Hall(Dynamics):
    environment_class = Walk
    task, rules, actions = "Reach the end.", "You are in a corridor.", ("back", "on")

    def draw_instances(self, rng, count):
        return [{"start": start} for start in range(count)]

    def outcomes(self, state, action):
        at = max(0, json.loads(state)["at"] + (1 if action == "on" else -1))
        return [(json.dumps({"at": at}), 1.0)]

    def show(self, state):
        return Observation(f"You are at {json.loads(state)['at']}.")


class Corridor(Generator):
    scene_class = Hall

    broken: int = 0  # instances that start below this are in trouble
    trouble: str = "raise"
    token: str = ""

    def draw_scene(self, rng):
        length = rng.randrange(20, 1000)
        return SceneDraft({"length": length}, split_key=str(length))


class Logged(Agent):
    """Goes on, and notes each episode that it starts in a file."""

    file: str

    def policy(self, explored):
        def reply(episode, rng):
            if not episode.turns:
                with Path(self.file).open("a") as log:
                    print(os.getpid(), file=log)
                time.sleep(float(os.environ.get("PAUSE", 0)))
            return "<action>on</action>"

        return reply


CORRIDOR = {
    "kind": "tests.plugins:Corridor",
    "scenes": {"procedural": 1},
    "instances_per_scene": 16,
}
