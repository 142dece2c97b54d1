"""The agent of a run whose episodes an outside trainer rolls out."""

import random

from worldloom.agents.agent import Agent, Policy
from worldloom.agents.episode import Episode
from worldloom.core.errors import InputError
from worldloom.graphs.explored import ExploredScene


class ClientAgent(Agent):
    """Stands for the clients of `worldloom serve`, and holds the `rules` that they reply under."""

    def policy(self, explored: ExploredScene) -> Policy:
        def reply(episode: Episode, rng: random.Random) -> str:
            raise InputError(
                f"the agent '{self.kind}' has no replies of its own; give this recipe to "
                "`worldloom serve`, or choose another agent"
            )

        return reply
