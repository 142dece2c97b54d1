"""An agent whose reasoning collapses as it is told to, and a scorer that needs no weights."""

import math
from collections import Counter

from worldloom.agents import Agent
from worldloom.models import Client, Model
from worldloom.models.client import TooLongError

OPENINGS = ["I should", "It seems wise to", "My plan is to", "Let me", "Now I will", "Best to"]
ENDINGS = ["be careful", "think ahead", "make progress", "avoid danger", "keep going", "stay safe"]


class Reasoner(Agent):
    """Draws the board as it is and as it will be, but for the fields that are `generic`."""

    generic: list[str] = []

    def policy(self, explored):
        scene = explored.scene

        def reply(episode, rng):
            action = episode.environment.expert_actions()[0]
            after = scene.outcomes(episode.state, action)[0][0]
            fields = {"observation": episode.state, "prediction": after}
            told = {
                name: f"{rng.choice(OPENINGS)} {rng.choice(ENDINGS)}."
                if name in self.generic
                else "\n" + scene.show(state).text
                for name, state in fields.items()
            }
            return (
                f"<think><observation>{told['observation']}</observation><reasoning></reasoning>"
                f"<prediction>{told['prediction']}</prediction></think><answer>{action}</answer>"
            )

        return reply


class Echo(Model):
    """Expects the lines of the last observation, and else any line as much as another."""

    context: int | None = None  # in messages

    def connect(self):
        return _EchoClient(self)


class EchoingReasoner(Echo, Reasoner):
    """A model that plays, and so may score its own reasoning."""


class _EchoClient(Client):
    def sample(self, request):
        raise NotImplementedError

    def force(self, messages, prefix, continuations):
        TooLongError.unless_fits(len(messages), 1, self.model.context)
        shown = Counter(messages[-1].content.splitlines())
        return [
            [math.log(0.01 + 0.1 * bool(shown[line])) for line in text.splitlines() if line]
            for text in continuations
        ]
