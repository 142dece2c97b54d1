"""A Gymnasium environment's actions, task and success criterion."""

import functools
import random
from collections.abc import Iterable, Sequence

from worldloom.core.environment import Scene
from worldloom.core.settings import Json
from worldloom.generators.gym.session import Step
from worldloom.generators.gym.settings import GymSettings


class GymScene(Scene):
    """Its spec holds what the trial rollouts showed, so that a replay does not depend on them."""

    settings: GymSettings

    @functools.cached_property
    def actions(self) -> Sequence[str]:  # type: ignore[override]
        first = self.spec.get("first_action", 0)
        return self.settings.actions or [str(first + n) for n in range(self.spec["actions"])]

    @property
    def task(self) -> str:  # type: ignore[override]
        return self.settings.task

    @property
    def rules(self) -> str:  # type: ignore[override]
        return f"You are playing {self.spec['id']}. The actions are: {', '.join(self.actions)}."

    @property
    def unreplayable(self) -> str | None:
        if self.spec.get("deterministic", True):
            return None
        return f"{self.spec['id']} does not repeat an episode from the same seed"

    def draw_instances(self, rng: random.Random, count: int) -> Iterable[Json]:
        return [{"reset": seed} for seed in rng.sample(range(2**31), count)]

    def is_success(self, step: Step) -> bool:
        """Whether an episode that stops at this step has succeeded."""
        sign, step_reward = self.settings.success, 0.0
        if sign == "info" and step.is_success is None:
            sign, step_reward = self.spec.get("goal", sign), self.spec.get("step_reward", 0.0)
        return {
            "info": bool(step.is_success),
            "reward": step.terminated and step.reward > step_reward,
            "ending": step.terminated,
            "lasting": step.truncated and not step.terminated,
        }[sign]
