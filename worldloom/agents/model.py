"""Agents whose replies come from a language or vision-language model."""

import random
from collections.abc import Sequence
from functools import partial
from itertools import accumulate

from worldloom.agents.agent import Agent, Policy
from worldloom.agents.episode import Episode
from worldloom.core.observations import Message, Picture
from worldloom.core.settings import Count
from worldloom.graphs.explored import ExploredScene
from worldloom.models import Completion, Model
from worldloom.models.client import RequestError, TooLongError
from worldloom.models.openai import OpenAI
from worldloom.models.transformers import Transformers
from worldloom.models.vllm import Vllm

OMITTED = "(This observation is no longer shown.)"


class ModelAgent(Model, Agent):
    """A model, and the keys for playing with it."""

    window: Count | None = None
    """How many of the latest observations are shown, beside the first. By default all."""
    token_budget: Count | None = None
    """An episode stops before its prompt and next reply outgrow this, or the model's context."""

    @property
    def slots(self) -> int:
        return self.concurrency

    def policy(self, explored: ExploredScene) -> Policy:
        client = self.client()

        def with_render_cache(message: Message) -> Message:
            pictures = (Picture(p.key, partial(explored.drawing, p)) for p in message.pictures)
            return message._replace(pictures=tuple(pictures))

        def reply(episode: Episode, rng: random.Random) -> Completion | None:
            messages = [*map(with_render_cache, windowed(episode.messages(), self.window))]
            seed = rng.getrandbits(31)  # which every server takes
            try:
                return client.complete(
                    messages, seed=seed, token_budget=self.token_budget, tools=episode.tools
                )
            except TooLongError as error:
                if not episode.turns:
                    remedy = "raise `token_budget` or the model's context, or lower `max_tokens`"
                    raise RequestError(f"even in the first turn, {error}; {remedy}") from None
                episode.stop("context")
                return None

        return reply


def windowed(messages: Sequence[Message], window: int | None) -> list[Message]:
    """The conversation with a stub for each observation but the latest ones and the first, which
    alone may show the goal. Every reply stays."""
    turns = list(accumulate(int(message.role == "assistant") for message in messages))
    omitted = range(1, turns[-1] - window + 1) if window else ()
    return [
        Message(message.role, OMITTED)
        if turn in omitted and message.role != "assistant"
        else message
        for turn, message in zip(turns, messages, strict=True)
    ]


class OpenAIAgent(OpenAI, ModelAgent):
    """Replies through servers with OpenAI's chat API, such as vLLM's."""


class TransformersAgent(Transformers, ModelAgent):
    """Replies with a Hugging Face model in each worker, on its CPU or its GPU."""


class VllmAgent(Vllm, ModelAgent):
    """Replies with vLLM's engine in each worker."""
