"""A baseline that any policy has to beat."""

import random

from worldloom.agents.agent import Agent, Policy
from worldloom.agents.episode import Episode
from worldloom.agents.replies import format_reply
from worldloom.agents.scripted import answer_now
from worldloom.core.environment import BadActionError
from worldloom.core.errors import InputError
from worldloom.graphs.explored import ExploredScene


class Constant(Agent):
    """Takes one action in every turn, and answers in its last turns if an answer is due."""

    action: str
    """The action, such as `turn_right`."""

    @property
    def version(self) -> str:
        return f"always {self.action}"

    def policy(self, explored: ExploredScene) -> Policy:
        try:
            action = explored.scene.parse_action(self.action)
        except BadActionError as error:
            raise InputError(f"the agent '{self.kind}' cannot play: {error}") from error

        def reply(episode: Episode, rng: random.Random) -> str:
            if episode.turns_left <= episode.answers_left and (answer := answer_now(episode)):
                return answer
            return format_reply([action], episode.style)

        return reply
