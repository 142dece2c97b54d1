"""Reshaping a sample so that a trainer with no loss mask learns its targets, and nothing else."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from worldloom.core.observations import IMAGE, Message
from worldloom.core.settings import Json
from worldloom.models.chat import messages_of
from worldloom.storage.loader.rows import Row
from worldloom.storage.loss_masks import target_positions

_QUOTED_REPLY = "You replied:\n{}"


class Conversation(NamedTuple):
    """Some or all of a sample's messages, as they go into one row."""

    sample: Row
    messages: list[Message]

    @property
    def tools(self) -> list[Json] | None:
        return json.loads(self.sample.get("tools") or "null")

    def row(self, **columns: object) -> Row:
        """The sample with only the images that these messages show, and with further columns."""
        shown = sum(message.content.count(IMAGE) for message in self.messages)
        return {**self.sample, "images": self.sample["images"][:shown], **columns}


def up_to_each_target(sample: Row) -> Iterator[Conversation]:
    """For a trainer that learns only the last reply of a row."""
    messages = messages_of(sample["messages"], sample["images"])
    for position in target_positions(sample):
        yield Conversation(sample, messages[: position + 1])


def with_context_quoted(sample: Row) -> Iterator[Conversation]:
    """For a trainer that learns every reply of a row. A wholly masked sample gives no row.

    A reply that is only context joins the message before it, as does what it was answered with.
    """
    whole, targets = messages_of(sample["messages"], sample["images"]), target_positions(sample)
    if not all(sample["loss_mask"]):
        if not targets:
            return
        del whole[targets[-1] + 1 :]
    messages, is_quoting = list[Message](), False
    for position, message in enumerate(whole):
        if message.role == "assistant":
            is_quoting = position not in targets
            if is_quoting:
                message = Message("user", _QUOTED_REPLY.format(message.content))
        if is_quoting and messages and messages[-1].role in ("user", "tool"):
            role, content, pictures = messages.pop()
            message = Message(role, f"{content}\n\n{message.content}", pictures + message.pictures)
        messages.append(message)
    yield Conversation(sample, messages)
