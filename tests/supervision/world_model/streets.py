"""A world that is seen only in part, and has no Dynamics."""

import json

from worldloom.generators import (
    Axis,
    Fact,
    Generator,
    HasFacts,
    HasState,
    Observation,
    Outcome,
    SceneDraft,
    Terms,
)


class Stroll(HasState):
    def __init__(self, scene, instance, seed):
        super().__init__(scene, instance, seed)
        self.at = instance["at"]

    def observe(self):
        return self.scene.show(self.state())

    def step(self, action):
        self.at += {"Back": -1, "On": 1, "Leap": 3}[action]
        return Outcome(ended=self.at > 11, success=self.at > 11)

    def state(self):
        return json.dumps({"at": self.at})


class Street(HasFacts):
    environment_class = Stroll
    task, rules, actions = "Leave.", "You see 3 m.", ("Back", "On", "Leap")
    terms = Terms([Axis("x", "behind", "ahead of")], "m", "camera")

    def draw_instances(self, rng, count):
        return [{"at": at} for at in range(count)]

    def show(self, state):
        return Observation(f"At {json.loads(state)['at']} m.")

    def facts(self, state):
        at = json.loads(state)["at"]
        return [Fact(f"lamp {x}", (x - at,)) for x in range(0, 20, 2) if abs(x - at) <= 3]

    def foreseeable(self, state, seen):
        known = {fact.thing for other in seen for fact in self.facts(other)}
        return [fact for fact in self.facts(state) if fact.thing in known]


class Streets(Generator):
    scene_class = Street

    def draw_scene(self, rng):
        return SceneDraft({}, "street")
