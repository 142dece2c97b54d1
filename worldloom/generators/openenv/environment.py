"""One episode on an OpenEnv server."""

import base64
import io
import json
import re
from typing import Any

from PIL import Image

from worldloom.core.abilities import HasState
from worldloom.core.environment import Outcome
from worldloom.core.observations import Observation, joined
from worldloom.core.seeds import stable_id
from worldloom.core.settings import Json
from worldloom.generators.content import as_observation
from worldloom.generators.openenv.client import Connection, ServerError
from worldloom.generators.openenv.scene import OpenEnvScene

_IMAGE_URL = re.compile(r"data:image/\w+;base64,([\w+/=]+)")
_NOT_FOR_THE_AGENT = ("metadata", "reward", "done")


class OpenEnvEnvironment(HasState):
    scene: OpenEnvScene

    def __init__(self, scene: OpenEnvScene, instance: Json, seed: int) -> None:
        super().__init__(scene, instance, seed)
        self._connection = Connection(scene.settings, {"seed": seed % 2**31} | scene.spec["reset"])
        self._shown = _observation(self._connection.opening["observation"])

    def observe(self) -> Observation:
        return self._shown

    def step(self, action: str) -> Outcome:
        try:
            result = self._connection.ask("step", self.scene.payload(action))
        except ServerError as error:
            if error.code != "VALIDATION_ERROR":
                raise
            self._shown = as_observation(f"The action is invalid: {error.details}")
            return Outcome()
        observation = result["observation"]
        self._shown, reward, is_done = (
            _observation(observation),
            result.get("reward"),
            result["done"],
        )
        told = observation | (observation.get("metadata") or {}) | (result.get("metadata") or {})
        success = told.get("success", (reward or 0) > 0)
        return Outcome(float(reward or 0), bool(is_done), bool(is_done and success))

    def state(self) -> str:
        keys = (picture.key for picture in self._shown.pictures)
        return json.dumps({"observation": stable_id(self._shown.text, *keys)})

    def close(self) -> None:
        self._connection.close()


def _observation(observation: Json) -> Observation:
    """Chat messages are shown as their content, a lone text as it is, and all else as JSON."""
    fields = {k: v for k, v in observation.items() if k not in _NOT_FOR_THE_AGENT and v is not None}
    messages = fields.get("messages")
    if isinstance(messages, list) and all(isinstance(m, dict) and "role" in m for m in messages):
        text = "\n\n".join(_content(message.get("content")) for message in messages)
    else:
        text = as_observation(next(iter(fields.values())) if len(fields) == 1 else fields).text
    parts = enumerate(_IMAGE_URL.split(text))
    return joined(*(as_observation(_image(part) if n % 2 else part) for n, part in parts))


def _content(content: Any) -> str:
    if not isinstance(content, list):
        return as_observation(content).text
    # The space ends an image's URL.
    return "".join(
        part.get("text") or f"{part.get('image_url', {}).get('url', '')} " for part in content
    )


def _image(encoded: str) -> Image.Image:
    return Image.open(io.BytesIO(base64.b64decode(encoded)), formats=["JPEG", "PNG", "WEBP", "GIF"])
