"""One episode in a Gymnasium environment."""

import json
import random
from collections.abc import Mapping

from worldloom.core.abilities import HasState
from worldloom.core.environment import Outcome
from worldloom.core.observations import IMAGE, Drawing, Observation, joined
from worldloom.core.seeds import content_hash
from worldloom.core.settings import Json
from worldloom.generators.gym import actions
from worldloom.generators.gym.observations import as_state, as_text, text_fields
from worldloom.generators.gym.scene import GymScene
from worldloom.generators.gym.session import Session
from worldloom.generators.gym.terminal import moves_cursor, plain_text
from worldloom.render.images import encode_image


class GymEnvironment(HasState):
    """An episode in a Gymnasium environment of its own."""

    scene: GymScene

    def __init__(self, scene: GymScene, instance: Json, seed: int) -> None:
        super().__init__(scene, instance, seed)
        self._session = Session(scene.settings.make(), instance["reset"], seed)
        first = self._session.observation
        self._mission = first.get("mission") if isinstance(first, Mapping) else None

    @property
    def task(self) -> str:
        has_mission = isinstance(self._mission, str) and self.scene.spec.get("mission_is_task")
        return f"Your mission: {plain_text(str(self._mission))}" if has_mission else self.scene.task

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
        choices = self.scene.actions
        step = self._session.step(choices.index(action) if choices else action)
        success = self.scene.is_success(step)
        return Outcome(step.reward, step.terminated, success, cut_off=step.truncated)

    def random_actions(self, rng: random.Random, count: int) -> list[str]:
        if self.scene.actions:
            return super().random_actions(rng, count)
        return [actions.sample(self.scene.spec, rng) for _ in range(count)]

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
