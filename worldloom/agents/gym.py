"""Worldloom's environments behind Gymnasium's interface."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from worldloom.agents.episode import Episode
from worldloom.agents.scripted import answer_now
from worldloom.core.observations import Picture
from worldloom.core.settings import Json
from worldloom.render.images import decode_image


class AnyText(spaces.Text):
    """Boards and poses hold characters beyond any set that could be listed."""

    def __init__(self) -> None:
        super().__init__(max_length=64, min_length=0)  # bounds only what is sampled

    def contains(self, x: Any) -> bool:
        return isinstance(x, str)


class GymnasiumEnvironment(gymnasium.Env):
    """An observation has `text` and, where there are images, the latest as `image` and the
    opening's others, such as a target and a map, as `context`.

    Actions are numbered as in `actions`, with one more to answer if the task ends that way. If
    they take arguments they are text, and one that is not valid wastes its turn.
    """

    def __init__(self, instances: Sequence[Json], start: Callable[..., Episode]) -> None:
        self._instances, self._start = instances, start
        self._episode = start(instances[0], seed=0)
        self.actions = list(self._episode.scene.actions)
        choices = len(self.actions) + bool(answer_now(self._episode))
        self.action_space = spaces.Discrete(choices) if self.actions else AnyText()
        pictures = self._open()
        del pictures["text"]
        boxes = {key: spaces.Box(0, 255, value.shape, np.uint8) for key, value in pictures.items()}
        self.observation_space = spaces.Dict({"text": AnyText(), **boxes})

    def reset(self, *, seed: int | None = None, options: Json | None = None) -> tuple[Json, Json]:
        super().reset(seed=seed)
        instance = self._instances[int(self.np_random.integers(len(self._instances)))]
        self._episode.close()
        self._episode = self._start(instance, seed=int(self.np_random.integers(2**62)))
        system = self._episode.messages()[0].content
        return self._open(), {"instance": instance["instance"], "instructions": system}

    def step(self, action: Any) -> tuple[Json, float, bool, bool, Json]:
        episode = self._episode
        if isinstance(action, str):
            reply = episode.reply_for([action])
        elif not self.action_space.contains(action):
            raise ValueError(f"{action!r} is not in {self.action_space}")
        elif action == len(self.actions):
            reply = str(answer_now(episode))
        else:
            reply = episode.reply_for([self.actions[action]])
        turn = episode.respond(reply)
        if turn.observation.pictures and "image" in self._pictures:
            self._pictures["image"] = _pixels(turn.observation.pictures[0])
        ended, over = episode.stop_reason == "ended", episode.stop_reason is not None
        reward, info = float(turn.reward), {"is_success": episode.success}
        return self._observation(turn.observation.text), reward, ended, over and not ended, info

    def close(self) -> None:
        self._episode.close()

    def _open(self) -> Json:
        opening, current = self._episode.opening, self._episode.environment.observe().pictures[:1]
        self._pictures = {"image": _pixels(current[0])} if current else {}
        others = [p for p in opening.pictures if not (current and p.key == current[0].key)]
        if others:
            self._pictures["context"] = np.stack([_pixels(picture) for picture in others])
        return self._observation(opening.text)

    def _observation(self, text: str) -> Json:
        return {"text": text, **{key: pixels.copy() for key, pixels in self._pictures.items()}}


def _pixels(picture: Picture) -> np.ndarray:
    return decode_image(picture.draw().data)
