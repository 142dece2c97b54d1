"""The questions that a sample asks of a model: one for each reply that is a target."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from worldloom.core.observations import IMAGE, Message
from worldloom.core.settings import Json
from worldloom.models.chat import messages_of
from worldloom.models.reasoning import split_reply
from worldloom.storage.loss_masks import loss_mask


class Question(NamedTuple):
    """One turn of a stored sample, with the stored conversation before it as its prompt."""

    sample: Mapping[str, Any]
    turn: int  # among the sample's replies, from 1
    position: int  # of that reply in `messages`

    @property
    def prompt(self) -> list[Message]:
        return messages_of(self.sample["messages"][: self.position], self.images)

    @property
    def tools(self) -> list[Json] | None:
        return json.loads(self.sample["tools"] or "null")

    @property
    def images(self) -> Sequence[Json]:
        """Those of the prompt."""
        shown = sum(m["content"].count(IMAGE) for m in self.sample["messages"][: self.position])
        return (self.sample["images"] or [])[:shown]

    @property
    def label(self) -> str:
        """The stored reply, without its reasoning."""
        return split_reply(self.sample["messages"][self.position]["content"]).answer


def questions_of(sample: Mapping[str, Any]) -> Iterator[Question]:
    replies = (
        at for at, message in enumerate(sample["messages"]) if message["role"] == "assistant"
    )
    for turn, (position, is_target) in enumerate(zip(replies, loss_mask(sample), strict=True), 1):
        if is_target:
            yield Question(sample, turn, position)
