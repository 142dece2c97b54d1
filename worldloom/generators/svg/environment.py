"""One episode of copying an icon."""

import random

from worldloom.core.abilities import HasExpert
from worldloom.core.environment import Outcome
from worldloom.core.observations import Observation, joined
from worldloom.core.settings import Json
from worldloom.generators.svg.documents import clean_svg
from worldloom.generators.svg.icons import draw_icon
from worldloom.generators.svg.scene import SvgScene


class SvgEnvironment(HasExpert):
    scene: SvgScene

    def __init__(self, scene: SvgScene, instance: Json, seed: int) -> None:
        super().__init__(scene, instance, seed)
        self._latest: tuple[str, float] | None = None
        self._best = 0.0

    def observe(self) -> Observation:
        if self._latest is None:
            return joined("The icon:\n", self.scene.shown(self.scene.spec["svg"]))
        svg, score = self._latest
        return joined("Your drawing:\n", self.scene.shown(svg), f"\nIts score: {score:.3f}")

    def step(self, action: str) -> Outcome:
        """Only a gain on the best so far is rewarded, so stalling earns nothing."""
        score = self.scene.score(action)
        gain, self._best = max(0.0, score - self._best), max(score, self._best)
        self._latest, success = (action, score), score >= self.scene.settings.success
        return Outcome(gain, ended=success, success=success, measures={"score": self._best})

    def random_actions(self, rng: random.Random, count: int) -> list[str]:
        return [clean_svg(draw_icon(rng, self.scene.settings.shapes)) for _ in range(count)]

    def expert_actions(self) -> list[str]:
        return [self.scene.spec["svg"]]
