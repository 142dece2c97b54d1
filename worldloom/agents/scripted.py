"""Agents that follow a script: random actions, or the environment's own expert."""

import math
import random
from collections.abc import Sequence
from weakref import WeakKeyDictionary

from worldloom.agents.agent import Agent, Policy
from worldloom.agents.episode import Episode, Noise
from worldloom.agents.replies import most_actions
from worldloom.core.abilities import Answers, HasExpert
from worldloom.core.environment import BadActionError, Generator
from worldloom.core.errors import InputError
from worldloom.core.settings import Count, Share
from worldloom.core.viewpoints import Walks
from worldloom.graphs.explored import ExploredScene


def answer_now(episode: Episode) -> str | None:
    """The reply that takes the present state for the goal, if the task ends with an answer."""
    environment = episode.environment
    answer = environment.answer_here() if isinstance(environment, Answers) else None
    return answer and episode.reply_for([answer])


class Explorer(Agent):
    """Wanders without regard to the task, and answers in its last turns if an answer is due."""

    actions_per_turn: Count | None = None
    """A turn has from 1 to this many actions. By default the environment's limit, or else 1."""

    def turn_length(self, episode: Episode, rng: random.Random) -> int:
        own, limit = self.actions_per_turn, most_actions(episode.scene)
        count = min(own, limit) if own and limit else own or limit or 1
        return 1 + int(rng.random() * count)


class Random(Explorer):
    """Acts at random: by default, each action is as likely as any other."""

    def obstacle(self, generator: Generator) -> str | None:
        return (
            None
            if generator.has_random_actions
            else "it has no random action; set `agent` to a model"
        )

    def policy(self, explored: ExploredScene) -> Policy:
        def reply(episode: Episode, rng: random.Random) -> str:
            if episode.turns_left <= episode.answers_left and (answer := answer_now(episode)):
                return answer
            count = self.turn_length(episode, rng)
            return episode.reply_for(episode.environment.random_actions(rng, count))

        return reply


class Expert(Agent):
    """Follows the environment's solution, with as few actions a turn as the horizon allows."""

    noise: Share = 0.0
    """The probability that a turn is one random action to recover from, which is never cloned."""

    def obstacle(self, generator: Generator) -> str | None:
        return None if generator.can(HasExpert) else "it has no expert"

    def policy(self, explored: ExploredScene) -> Policy:
        def reply(episode: Episode, rng: random.Random) -> str:
            assert isinstance(episode.environment, HasExpert)
            plan, answer = episode.environment.expert_actions(), answer_now(episode)
            turns = episode.turns_left - (episode.answers_left if answer else 0)  # for moving
            if answer and (not plan or turns < 1):
                return answer
            if not plan or rng.random() < self.noise:
                return Noise(episode.reply_for(episode.environment.random_actions(rng, 1)))
            actions_needed = math.ceil(len(plan) / turns)
            count = min(actions_needed, most_actions(explored.scene) or actions_needed)
            return episode.reply_for(plan[:count])

        return reply


class Walkthrough(Agent):
    """Tours a scene as a person with a camera would, and answers last if an answer is due."""

    def obstacle(self, generator: Generator) -> str | None:
        return None if generator.can(Walks) else "it has no rooms to walk through"

    def policy(self, explored: ExploredScene) -> Policy:
        tours: WeakKeyDictionary[Episode, Sequence[Sequence[str]]] = WeakKeyDictionary()

        def reply(episode: Episode, rng: random.Random) -> str:
            if episode.turns_left <= episode.answers_left and (answer := answer_now(episode)):
                return answer
            if episode not in tours:
                assert isinstance(episode.scene, Walks) and episode.start is not None
                tours[episode] = episode.scene.walk(episode.start, episode.horizon, rng)
            return episode.reply_for(tours[episode][len(episode.turns)])

        return reply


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
            return episode.reply_for([action])

        return reply
