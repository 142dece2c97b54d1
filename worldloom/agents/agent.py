"""The contract of an agent."""

import random
from abc import abstractmethod
from collections.abc import Callable

from worldloom.agents.episode import Episode
from worldloom.core.environment import Generator
from worldloom.core.plugins import Plugin
from worldloom.graphs.atlas import Atlas

# Gives the next reply. All its chance must come from the generator, which lasts for the episode.
Policy = Callable[[Episode, random.Random], str]


class Agent(Plugin):
    @abstractmethod
    def policy(self, atlas: Atlas) -> Policy:
        """A policy for the episodes that one task plays in `atlas.scene`."""

    def obstacle(self, environment: Generator) -> str | None:
        """Why this agent cannot play an environment, if it cannot."""
        return None
