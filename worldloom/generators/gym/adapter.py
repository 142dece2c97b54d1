"""One Gymnasium environment's rules, and one episode in it."""

import functools
import json
import random
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from worldloom.core.abilities import HasState
from worldloom.core.environment import Outcome, Scene
from worldloom.core.observations import Drawing, Observation
from worldloom.core.seeds import content_hash
from worldloom.core.settings import Json
from worldloom.render.images import encode_image

if TYPE_CHECKING:
    from worldloom.generators.gym.generator import Gymnasium

_LARGEST_ARRAY = 1024  # numbers; a larger one, such as a screen, is told by its hash


class GymEpisode(HasState):
    scene: "GymScene"

    def __init__(self, scene: "GymScene", instance: Json, seed: int) -> None:
        super().__init__(scene, instance, seed)
        self._gym = scene.settings.make()
        self._seen, _ = self._gym.reset(seed=instance["reset"])
        # The rollouts of a group start alike, and then meet chance of their own.
        self._gym.unwrapped.np_random = np.random.default_rng(seed)

    def observe(self) -> Observation:
        settings, text = self.scene.settings, f"Observation: {json.dumps(_plain(self._seen))}"
        if settings.observation == "text":
            return Observation(self._gym.render() if self._gym.render_mode else text)
        # The screen may show more than the observation does, so it is named by its own pixels.
        pixels = np.array(self._gym.render())
        key = content_hash(pixels.tobytes())
        return settings.shown(text, key, lambda: Drawing(encode_image(pixels, "png")))

    def step(self, action: str) -> Outcome:
        number = int(self._gym.action_space.start) + self.scene.actions.index(action)
        self._seen, reward, ended, cut_off, info = self._gym.step(number)
        success = {
            "info": info.get("is_success", info.get("success", False)),
            "reward": ended and reward > 0,
            "ending": ended,
            "lasting": cut_off and not ended,
        }[self.scene.settings.success]
        return Outcome(float(reward), bool(ended), bool(success), cut_off=bool(cut_off))

    def state(self) -> str:
        return json.dumps({"observation": _plain(self._seen)})

    def close(self) -> None:
        self._gym.close()


class GymScene(Scene):
    environment_class = GymEpisode
    settings: "Gymnasium"

    @functools.cached_property
    def actions(self) -> Sequence[str]:  # type: ignore[override]
        return self.settings.actions or [str(number) for number in range(self.spec["actions"])]

    @property
    def task(self) -> str:  # type: ignore[override]
        return self.settings.task

    @property
    def rules(self) -> str:  # type: ignore[override]
        return f"You are playing {self.spec['id']}. The actions are: {', '.join(self.actions)}."

    def draw_instances(self, rng: random.Random, count: int) -> Iterable[Json]:
        return [{"reset": seed} for seed in rng.sample(range(2**31), count)]


def _plain(seen: Any) -> Any:
    if isinstance(seen, np.ndarray) and seen.size > _LARGEST_ARRAY:
        return content_hash(seen.tobytes())
    if isinstance(seen, np.ndarray | np.generic):
        return _plain(seen.tolist())
    if isinstance(seen, Mapping):
        return {str(key): _plain(part) for key, part in seen.items()}
    if isinstance(seen, list | tuple):
        return [_plain(part) for part in seen]
    return round(seen, 6) if isinstance(seen, float) else seen
