"""A world and agents whose success is known beforehand."""

from worldloom.agents import Agent
from worldloom.core.abilities import HasSwitches
from worldloom.core.environment import Environment, Generator, Outcome, Scene, SceneDraft
from worldloom.core.observations import Observation


class Walk(Environment):
    """Takes `length` steps, less one with a lamp and two with a map, and then an answer."""

    def __init__(self, scene, instance, seed):
        super().__init__(scene, instance, seed)
        self.left = instance["length"] - scene.settings.lamp - 2 * scene.settings.map

    def observe(self):
        return Observation(f"{self.left} to go")

    def step(self, action):
        if action == "step":
            self.left -= 1
            return Outcome()
        return Outcome(float(self.left <= 0), ended=True, success=self.left <= 0)


class Road(Scene):
    environment_class = Walk
    task, rules, actions = "Arrive.", "Step, then answer.", ("step", "answer(here)")

    def draw_instances(self, rng, count):
        return [{"length": length} for length in range(1, count + 1)]


class Roads(Generator):
    scene_class = Road
    lamp: bool = False
    map: bool = False

    def draw_scene(self, rng):
        name = rng.getrandbits(40)
        return SceneDraft({"name": name}, str(name))

    @property
    def difficulties(self):
        return ("near", "far")

    def difficulty_of(self, instance):
        return "near" if instance["length"] <= 2 else "far"


class LitRoads(Roads, HasSwitches):
    def switches(self):
        return {name: ({name: False}, {name: True}) for name in ("lamp", "map")}


class Walker(Agent):
    """Answers when it has arrived or, if it is hasty, after one step and then when it has."""

    hasty: bool = False
    stumbles_at: int | None = None

    def policy(self, explored):
        def reply(episode, rng):
            if episode.environment.instance["length"] == self.stumbles_at:
                raise RuntimeError("stumbled")
            is_done = episode.environment.left <= 0 or (self.hasty and len(episode.turns) == 1)
            return f"<action>{'answer(here)' if is_done else 'step'}</action>"

        return reply
