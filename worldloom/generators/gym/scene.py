"""A Gymnasium environment's actions, task and success criterion."""

import functools
import random
from collections.abc import Iterable, Sequence

from worldloom.core.environment import Scene
from worldloom.core.scene_files import SceneFiles
from worldloom.core.settings import Json
from worldloom.core.tools import ANY_ACTION, action_tools
from worldloom.generators.gym import actions as spaces
from worldloom.generators.gym.session import Step
from worldloom.generators.gym.settings import GymSettings


class GymScene(Scene):
    """Its spec holds what the trial rollouts showed, so that a replay does not depend on them."""

    settings: GymSettings

    def __init__(
        self, settings: GymSettings, id: str, spec: Json, files: SceneFiles | None = None
    ) -> None:
        super().__init__(settings, id, spec, files)
        if "text" in spec:
            self.separator = None
        self.tools = action_tools(self.actions) or [ANY_ACTION]

    @functools.cached_property
    def actions(self) -> Sequence[str]:  # type: ignore[override]
        first = self.spec.get("first_action", 0)
        return self.settings.actions or [str(first + n) for n in range(self.spec["actions"])]

    @property
    def task(self) -> str:  # type: ignore[override]
        return self.settings.task

    @property
    def rules(self) -> str:  # type: ignore[override]
        how = (
            f"The actions are: {', '.join(self.actions)}."
            if self.actions
            else spaces.explain(self.spec)
        )
        return f"You are playing {self.spec['id']}. {how}"

    @property
    def example_actions(self) -> Sequence[str]:
        example = "YOUR TEXT" if "text" in self.spec else None
        return self.actions[:2] or [example or spaces.sample(self.spec, random.Random(0))]

    def parse_action(self, text: str) -> str:
        return super().parse_action(text) if self.actions else spaces.parse(self.spec, text)

    @property
    def unreplayable(self) -> str | None:
        if self.spec.get("deterministic", True):
            return None
        return f"{self.spec['id']} does not repeat an episode from the same seed"

    def draw_instances(self, rng: random.Random, count: int) -> Iterable[Json]:
        seeds = range(*self.spec.get("seeds", (0, 2**31)))
        return [{"reset": seed} for seed in rng.sample(seeds, min(count, len(seeds)))]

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
