"""A cheap environment with two difficulties, and agents whose needs are known."""

from tests.plugins import Corridor, Hall
from worldloom.agents import Agent


class GradedHall(Hall):
    def draw_instances(self, rng, count):
        length = self.spec["length"]
        return [
            {"start": length - away, "away": away}
            for away in (rng.randint(*(8, 10) if n % 2 else (1, 2)) for n in range(count))
        ]


class Halls(Corridor):
    scene_class = GradedHall

    @property
    def difficulties(self):
        return ("near", "far")

    def difficulty_of(self, instance):
        return "far" if instance["away"] > 2 else "near"


class Walker(Agent):
    """Goes straight on in some episodes, and the wrong way in the others."""

    lost: float = 0.25

    def policy(self, explored):
        def reply(episode, rng):
            is_lost = (
                "back" in episode.turns[0].reply if episode.turns else rng.random() < self.lost
            )
            return f"<action>{'back' if is_lost else 'on'}</action>"

        return reply


HALLS = {
    "kind": "tests.curricula.halls:Halls",
    "scenes": {"procedural": 2},
    "instances_per_scene": 20,
}
WALKER = {"kind": "tests.curricula.halls:Walker"}
