"""The parts of a reply whose dependence on the input is measured."""

import re
from typing import Literal, NamedTuple

from worldloom.models.reasoning import split_reply

ReplyField = Literal["reasoning", "observation", "prediction"]
FIELDS: tuple[ReplyField, ...] = ("reasoning", "observation", "prediction")

_ACTIONS = re.compile("<(action|answer)>", re.IGNORECASE)


class Passage(NamedTuple):
    prefix: str  # the reply before it, which counts as a part of its context
    text: str


def passage_of(reply: str, field: ReplyField) -> Passage | None:
    """The reply's last block of reasoning, or all that lies between a field's tags.

    With no such block, reasoning is what precedes the actions.
    """
    split = split_reply(reply, keep="reasoning")
    blocks = [block for block in split.blocks if block.text.strip()]
    start = blocks[-1].start if blocks else 0  # a thinking model's own block may quote the fields
    if field != "reasoning":
        opening = re.compile(f"<{field}>", re.IGNORECASE).search(reply, start)
        start = opening.end() if opening else len(reply)
        end = re.compile(f"</{field}>", re.IGNORECASE).search(reply, start)
        text = reply[start : end.start()] if end else ""
    elif split.has_reasoning:
        text = blocks[-1].text if blocks else ""
    else:
        end = _ACTIONS.search(reply)
        text = reply[: end.start()] if end else ""
    return Passage(reply[:start], text) if text.strip() else None
