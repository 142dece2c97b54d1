"""Controls, which take away the one thing that a model is meant to learn from."""

import functools
from collections.abc import Iterable, Iterator, Sequence

import worldloom
from worldloom.agents.model import ModelAgent, TransformersAgent
from worldloom.core.observations import Drawing, Message, Picture
from worldloom.core.seeds import seeded
from worldloom.core.settings import Json
from worldloom.models.client import Client, Completion, Request
from worldloom.pipeline.recipe.stages import Stage
from worldloom.storage.records import Split


class ShuffleReplies(Stage):
    """Deals a shard's replies out anew, so that they keep their format and their frequencies."""

    def process(self, rows: Iterator[Json]) -> Iterable[Json]:
        samples = list(rows)
        replies = [m for row in samples for m in row["messages"] if m["role"] == "assistant"]
        texts = [message["content"] for message in replies]
        seeded(samples[0]["id"]).shuffle(texts)
        for message, text in zip(replies, texts, strict=True):
            message["content"] = text
        return samples


class WrongImage(ModelAgent):
    """A model whose last image in each question is replaced by that of another sample."""

    run: str
    """The run whose samples give the other images."""
    split: Split

    @property
    def version(self) -> str:
        return f"{super().version}, wrong image"

    def connect(self) -> Client:
        return _Swapping(self, super().connect())  # type: ignore[safe-super]


class TransformersWithWrongImage(WrongImage, TransformersAgent):
    """The control for the agent `transformers`."""


class _Swapping(Client):
    def __init__(self, model: WrongImage, client: Client) -> None:
        super().__init__(model, client.marks)
        self._client, self._images = client, _last_images(model.run, model.split)

    def sample(self, request: Request) -> Completion:
        *earlier, question = request.messages
        own = {picture.draw().data for picture in question.pictures}
        other = seeded(request.seed).choice([data for data in self._images if data not in own])
        pictures = (*question.pictures[:-1], Picture("other", lambda: Drawing(other)))
        messages = [*earlier, question._replace(pictures=pictures)]
        return self._client.sample(request._replace(messages=messages))

    def force(
        self, messages: Sequence[Message], prefix: str, continuations: Sequence[str]
    ) -> list[list[float]]:
        raise NotImplementedError("the control only answers questions")


@functools.cache
def _last_images(run: str, split: Split) -> list[bytes]:
    loader = worldloom.Loader(run, 1, split=split, columns=["images"])
    return sorted({row["images"][-1]["bytes"] for [row] in loader})
