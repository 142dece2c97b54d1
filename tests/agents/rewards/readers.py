"""Stand-ins for a capable model, since none that runs here can read or write a description."""

import json
import os
import re
from pathlib import Path

from worldloom.agents import Agent, Earnings, Reward
from worldloom.agents.formats import Reply, write_reply
from worldloom.models import Client, Completion, Model
from worldloom.models.client import OutageError


class _Client(Client):
    def sample(self, request):
        if self.model.log:
            with Path(self.model.log).open("a") as log:
                print(json.dumps([message.content for message in request.messages]), file=log)
        if os.environ.get("OUTAGE"):
            raise OutageError("no replica answers")
        return Completion(self.model.answer(request))

    def force(self, messages, prefix, continuations):
        raise NotImplementedError


class Parrot(Model):
    """Says `model`, whatever it is asked."""

    log: str | None = None

    def connect(self):
        return _Client(self)

    def answer(self, request):
        return self.model


class Writer(Parrot):
    """Fills in the form from the facts given, and lies in one of `lies_in` tries."""

    lies_in: int = 0

    def answer(self, request):
        asked = request.messages[0].content
        states = dict(re.findall(r"state at the (start|end) is:\n(.*?)\n\n", asked, re.DOTALL))
        fields = {"observation": states.get("start"), "prediction": states.get("end")}
        fields["reasoning"] = (
            f"Look: {states.get('start', 'the views').partition('. ')[0]}, so it follows."
        )
        if self.lies_in and request.seed % self.lies_in == 0:
            fields["reasoning"] += " The player is at row 90, column 90."
        form = re.findall(r"<(\w+)>[A-Z ]+</", asked.rpartition("Use the form")[2])
        return "Sure. " + "\n".join(f"<{name}>{fields[name]}</{name}>" for name in form)


class Waffler(Agent):
    """Acts by chance, and describes every state in the same words."""

    def policy(self, explored):
        def reply(episode, rng):
            if len(episode.turns) == 2 and rng.random() < 0.5:
                return episode.stop("context")
            if rng.random() < 0.2:
                return "Hm."
            [action] = episode.environment.random_actions(rng, 1)
            fields = Reply(action, "The player is at row 0, column 0.", "", f"At {rng.random()}.")
            return write_reply(fields, "world_modelling")

        return reply


class Brevity(Reward):
    def pay(self, turn):
        return Earnings({"brevity": -len(turn.text) / 1000})
