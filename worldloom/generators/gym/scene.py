"""One Gymnasium environment's rules, and one episode in it."""

import functools
import json
import random
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from worldloom.core.abilities import HasState
from worldloom.core.environment import Outcome, Scene
from worldloom.core.observations import IMAGE, Drawing, Observation, joined
from worldloom.core.seeds import content_hash
from worldloom.core.settings import Json
from worldloom.generators.gym.observations import as_state, as_text, text_fields
from worldloom.generators.gym.session import Session, Step
from worldloom.generators.gym.terminal import moves_cursor, plain_text
from worldloom.render.images import encode_image

if TYPE_CHECKING:
    from worldloom.generators.gym.generator import Gymnasium


class GymEnvironment(HasState):
    """An episode in a Gymnasium environment of its own."""

    scene: "GymScene"

    def __init__(self, scene: "GymScene", instance: Json, seed: int) -> None:
        super().__init__(scene, instance, seed)
        self._session = Session(scene.settings.make(), instance["reset"], seed)

    def observe(self) -> Observation:
        settings, text = self.scene.settings, self._text().replace(IMAGE, "[image]")
        if settings.observation == "text":
            return Observation(text)
        # The screen may show more than the observation does, so it is named by its own pixels.
        pixels = self._session.pixels()
        key = content_hash(pixels.tobytes())
        shown = settings.shown(text, key, lambda: Drawing(encode_image(pixels, "png")))
        return joined(shown, text, separator="\n") if settings.observation == "image" else shown

    def step(self, action: str) -> Outcome:
        step = self._session.step(self.scene.actions.index(action))
        success = self.scene.is_success(step)
        return Outcome(step.reward, step.terminated, success, cut_off=step.truncated)

    def state(self) -> str:
        return as_state(self._session.observation)

    def close(self) -> None:
        self._session.env.close()

    def _text(self) -> str:
        observation, mode = self._session.observation, self.scene.settings.observation
        is_plain = self.scene.spec.get("plain_text", False)
        if mode == "image":
            return "\n".join(text_fields(observation)) if is_plain else ""
        output = self._session.terminal_output()
        if not is_plain:  # stored episodes replay with the text that they were shown
            values = json.dumps(json.loads(self.state())["observation"])
            return f"Observation: {values}" if output is None else output
        if output is None or moves_cursor(output):
            return as_text(observation, beside_image=mode == "both")
        return plain_text(output)


class GymScene(Scene):
    """Its spec holds what the trial rollouts showed, so that a replay does not depend on them."""

    environment_class = GymEnvironment
    settings: "Gymnasium"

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
