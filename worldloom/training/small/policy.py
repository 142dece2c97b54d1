"""Choosing actions in the episodes of one scene."""

import functools
import logging
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from worldloom.agents.episode import Episode
from worldloom.agents.scripted import answer_now
from worldloom.core.abilities import Dynamics
from worldloom.core.errors import InputError
from worldloom.core.observations import Observation
from worldloom.graphs.explored import ExploredScene
from worldloom.models import Completion
from worldloom.storage.checkpoints import fetch_folder
from worldloom.storage.records import Checkpoint
from worldloom.training.small.agent import SmallAgent
from worldloom.training.small.features import ANSWER, Input, Layout
from worldloom.training.small.networks import Network, load_networks

_OTHER_TASKS = 3  # drawn for a wrong target, in case one has the right one
_MOST_CACHED = 4096  # a few kB each


class _Weights(NamedTuple):
    """A checkpoint as a key, so that a process loads it once."""

    url: str
    files: tuple[tuple[str, str], ...]


@contextmanager
def _plain_convolutions() -> Iterator[None]:
    """For one small image, oneDNN's preparations cost more than it saves."""
    backend: Any = torch.backends.mkldnn
    before, backend.enabled = backend.enabled, False
    try:
        yield
    finally:
        backend.enabled = before


class SmallPolicy:
    """Plays one episode after another. Without a memory, it judges each sight only once."""

    _network: Network | None
    _now: Input
    _goal: Tensor | None
    _goal_key: bytes | None

    def __init__(
        self, agent: SmallAgent, checkpoint: Checkpoint | None, explored: ExploredScene
    ) -> None:
        self._agent, self._explored, self._scene = agent, explored, explored.scene
        self._weights = checkpoint and _Weights(checkpoint.url, tuple(checkpoint.files.items()))
        self._episode: Episode | None = None
        self._logprob_cache: dict[object, np.ndarray] = {}

    @torch.inference_mode()
    @_plain_convolutions()
    def __call__(self, episode: Episode, rng: random.Random) -> Completion:
        if episode is not self._episode:
            self._begin(episode, rng)
        elif self._network:
            now, _ = self._featurise(episode.turns[-1].observation)
            self._now = self._now if now is None else now
        actions, answer = self._layout.actions, answer_now(episode)
        if answer and episode.turns_left <= episode.answers_left:
            number, logprob = actions.index(ANSWER), 0.0  # it had no choice
        else:
            logprobs = self._logprobs()
            number = self._choose(logprobs, episode, rng)
            logprob, self._previous = float(logprobs[number]), 1 + number
        reply = episode.reply_for([actions[number]])
        if answer and actions[number] == ANSWER:
            reply = answer
        return Completion(reply, tokens=[number], logprobs=[logprob], prompt_tokens=[])

    def _begin(self, episode: Episode, rng: random.Random) -> None:
        self._episode, self._layout = episode, Layout.of(episode)
        self._visited: set[str] = set()
        self._previous = 0
        self._memory: Tensor | None = None
        self._network = _network_for(self._weights, self._layout) if self._weights else None
        if self._network:
            now, goal = self._featurise(episode.opening, is_opening=True)
            assert now is not None
            goal = self._other_goal(goal, rng) if self._agent.wrong_target else goal
            self._now = now
            self._goal = None if goal is None else self._features(goal)
            self._goal_key = None if goal is None else goal.tobytes()

    def _featurise(
        self, observation: Observation, is_opening: bool = False
    ) -> tuple[Input | None, Input | None]:
        pictures = (self._explored.drawing(picture).data for picture in observation.pictures)
        return self._layout.featurise(self._scene, observation.text, pictures, is_opening)

    def _features(self, array: Input) -> Tensor:
        assert self._network is not None
        return self._network.encode(torch.tensor(array[None]))

    def _other_goal(self, goal: Input | None, rng: random.Random) -> Input:
        for instance in self._scene.draw_instances(rng, _OTHER_TASKS) if goal is not None else ():
            with Episode(self._scene, instance, horizon=1, seed=0) as other:
                _, shown = self._featurise(other.opening, is_opening=True)
            if shown is not None and not np.array_equal(shown, goal):  # type: ignore[arg-type]
                return shown
        raise InputError(f"wrong_target: scene {self._scene.id} has no other target to show")

    def _logprobs(self) -> np.ndarray:
        if self._network is None:
            return np.full(len(self._layout.actions), -np.log(len(self._layout.actions)))
        if self._layout.sense == "window":
            inputs = torch.tensor(self._now[None, None]), torch.tensor([[self._previous]])
            logits, self._memory = self._network.recall(*inputs, self._memory)
            return logits[0, 0].log_softmax(0).numpy()
        key = (self._layout, self._now.tobytes(), self._goal_key)
        if key not in self._logprob_cache:
            if len(self._logprob_cache) == _MOST_CACHED:
                self._logprob_cache.clear()
            logits = self._network(self._features(self._now), self._goal).logits[0]
            self._logprob_cache[key] = logits.log_softmax(0).numpy()
        return self._logprob_cache[key]

    def _choose(self, logprobs: np.ndarray, episode: Episode, rng: random.Random) -> int:
        """The Gumbel trick puts all actions in order, so only the first few are looked into."""
        noise = -np.log([rng.expovariate(1) + 1e-30 for _ in logprobs])
        # At temperature 0 the noise still breaks ties, so that an untrained agent wanders.
        order = np.argsort(-logprobs - max(self._agent.temperature, 1e-6) * noise).tolist()
        if self._agent.revisits:
            return order[0]
        assert episode.state is not None
        self._visited.add(self._scene.key(episode.state))
        return next((number for number in order if self._is_new(episode.state, number)), order[0])

    def _is_new(self, state: str, number: int) -> bool:
        scene, action = self._scene, self._layout.actions[number]
        assert isinstance(scene, Dynamics)
        if action == ANSWER:
            return True
        return scene.key(scene.outcomes(state, action)[0][0]) not in self._visited


@functools.lru_cache(maxsize=2)
def _networks(weights: _Weights) -> nn.ModuleDict:
    return load_networks(fetch_folder(weights.url, dict(weights.files)))


@functools.lru_cache(maxsize=16)
def _network_for(weights: _Weights, layout: Layout) -> Network | None:
    network = dict(_networks(weights).items()).get(layout.name)
    if isinstance(network, Network):
        return network
    # An environment may join a run after its last training.
    logging.getLogger("worldloom").warning(
        "the small policy acts at random: it has not been trained on %s with the actions %s",
        *(layout.sense, ", ".join(layout.actions)),
    )
    return None
