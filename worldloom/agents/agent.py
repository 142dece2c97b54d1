"""The contract of an agent."""

import random
from abc import abstractmethod
from collections.abc import Callable
from typing import Self

from worldloom.agents.episode import Episode
from worldloom.agents.rules import Rules
from worldloom.core.environment import Generator
from worldloom.core.plugins import Plugin
from worldloom.graphs.explored import ExploredScene
from worldloom.models import Completion
from worldloom.storage.records import Checkpoint

# Gives the next reply, or None if it has stopped the episode. A Completion is stored in
# `sequences`. All its randomness must come from the generator, which lasts for the episode.
Policy = Callable[[Episode, random.Random], str | Completion | None]


class Agent(Plugin):
    """Produces the replies of episodes. Subclass it and implement `policy`.

    Its fields are its recipe keys. `Episode.reply_for` writes actions in the episode's format.
    """

    rules: Rules | None = None
    """How replies are read, and how they are rewarded."""

    @abstractmethod
    def policy(self, explored: ExploredScene) -> Policy:
        """A policy for the episodes of one work item in `explored.scene`."""

    @property
    def version(self) -> str:
        """What `episodes.policy` holds. It names any checkpoint."""
        return self.kind

    @property
    def slots(self) -> int | None:
        """For an agent that waits on a model: how many episodes a whole run may play at once.

        Its policy is then called from many threads, and may use only its atlas's `scene` and
        `drawing`. Other agents play one episode after another, and see what those found.
        """
        return None

    def trained(self, checkpoint: Checkpoint) -> Self:
        """The agent that plays with a checkpoint's weights."""
        return self

    @property
    def learns(self) -> bool:
        """Whether a checkpoint changes this agent, as it does if `trained` is overridden."""
        return type(self).trained is not Agent.trained

    def obstacle(self, generator: Generator) -> str | None:
        """Why this agent cannot play an environment, if it cannot."""
        return None

    def check_installed(self) -> None:
        """Raise InputError if a library is missing, so that planning says so and not a worker."""
