"""The recipe keys of `kind: openenv`."""

import re
from typing import Annotated, Self

from pydantic import Field, model_validator

from worldloom.core.environment import Generator, SceneSource
from worldloom.core.settings import Count, Json, Positive, operational, refusal, secret


class OpenEnvSettings(Generator):
    """The recipe keys of `openenv`, as its scenes read them."""

    url: str = operational(...)
    """The server, such as ws://127.0.0.1:8000."""
    token: str = secret()
    """Sent as a bearer token."""
    patience: Positive = operational(120.0)
    """Seconds to wait for an answer, and for a free session."""
    scenes: SceneSource = SceneSource(procedural=100)
    """`procedural` is the number of tasks: seeds or, with `split`, entries of the server's list."""
    instances_per_scene: Annotated[int, Field(ge=1, le=1)] = 1
    """Each task is a scene with one instance."""
    split: str | None = None
    """Takes the tasks from this list of the server's, by index."""
    reset: Json = {}
    """Further keys for each `reset`."""
    task: str = "Earn as much reward as you can."
    """What the agent is told to do."""
    deterministic: bool = False
    """Whether a reset and its actions always give the same episode. `verify --trust` then replays
    episodes against the server."""
    actions_per_turn: Count | None = 1
    """The most actions in one reply; null is no limit."""

    @model_validator(mode="after")
    def _check_url(self) -> Self:
        if not re.match(r"(ws|http)s?://[^/]", self.url):
            raise refusal("should start with ws://, wss://, http:// or https://", "url")
        return self

    @property
    def stochastic(self) -> bool:
        """Nothing says that it is not, and equal observations need not be equal states."""
        return True

    @property
    def has_random_actions(self) -> bool:
        return False

    @property
    def needs_trust(self) -> str | None:
        return "replays against a server of the run's choosing" if self.deterministic else None
