"""One part of each kind in docs/extending, written as a user would: with public names alone."""

import json
import struct

import numpy as np

from worldloom.agents import Agent, Earnings, Reward
from worldloom.curricula import GroupFilter, Horizon, TaskSampler
from worldloom.models import Client, Completion, Message, Model
from worldloom.supervision import Draft, EpisodeDataset, Evidence, GraphDataset, WrongLabelError
from worldloom.training import Trainer


class Wanderer(Agent):
    def policy(self, atlas):
        return lambda episode, rng: f"<action>{rng.choice(atlas.scene.actions)}</action>"


class Brevity(Reward):
    def pay(self, turn):
        return Earnings({"brevity": -0.01 * len(turn.text)})


class Squares(Horizon):
    def value(self, index):
        return (index + 1) ** 2


class First(TaskSampler):
    def draw(self, count, history, round, rng):
        return np.zeros(count, int)


class Best(GroupFilter):
    def how_many(self, ranked, groups):
        return 1


class LastMove(GraphDataset):
    wordings = ("{before}\n{after}\nWhat was done?",)

    @property
    def required_fields(self):
        return ("before", "after")

    def draw(self, drawer):
        while path := drawer.path(1):
            yield Evidence(path.source, path.target, path.actions, path.actions[0])

    def check(self, evidence, material):
        if material.state(evidence.target) not in material.ends(evidence.source, [evidence.answer]):
            raise WrongLabelError("that move leads elsewhere")

    def write(self, evidence, material, template):
        before, after = material.show(evidence.source), material.show(evidence.target)
        question = template.format(before=before.text, after=after.text)
        return [
            Message("system", material.scene.rules),
            Message("user", question, before.pictures + after.pictures),
            Message("assistant", evidence.answer),
        ]


class Openings(EpisodeDataset):
    def choose(self, episodes, rng):
        return {episode: {} for episode in episodes["episode"].to_pylist()}

    def write(self, played, notes):
        messages, frames = played.conversation(1)
        yield Draft({"messages": messages, "labelled_by": "agent"}, frames)


class Echo(Model):
    def connect(self):
        return _EchoClient(self)


class _EchoClient(Client):
    def sample(self, request):
        return Completion(request.messages[-1].content)

    def force(self, messages, prefix, continuations):
        return [[-1.0] * len(text) for text in continuations]


class Counting(Trainer):
    def train(self, job):
        job.log(1, loss=sum(map(len, job.loader(1))))
        header = json.dumps({}).encode()
        (job.output / "model.safetensors").write_bytes(struct.pack("<Q", len(header)) + header)
