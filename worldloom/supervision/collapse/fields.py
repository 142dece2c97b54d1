"""The parts of a reply whose dependence on the input is measured."""

import re
from typing import Literal, NamedTuple

ReplyField = Literal["reasoning", "observation", "prediction"]
FIELDS: tuple[ReplyField, ...] = ("reasoning", "observation", "prediction")

_TAGS = {"reasoning": "think", "observation": "observation", "prediction": "prediction"}
_ACTIONS = re.compile("<(action|answer)>", re.IGNORECASE)


class Passage(NamedTuple):
    prefix: str  # the reply before it, which counts as a part of its context
    text: str


def passage_of(reply: str, field: ReplyField) -> Passage | None:
    """All that lies between a field's tags. With none, reasoning is what precedes the actions."""
    opening = re.search(f"<{_TAGS[field]}>", reply, re.IGNORECASE)
    if opening:
        start, closing = opening.end(), re.compile(f"</{_TAGS[field]}>", re.IGNORECASE)
    elif field == "reasoning":
        start, closing = 0, _ACTIONS
    else:
        return None
    end = closing.search(reply, start)
    text = reply[start : end.start()] if end else ""
    return Passage(reply[:start], text) if text.strip() else None
