"""Tool calls as the text of a reply.

Whichever way a model or a server spells its calls, a reply holds them as `<tool_call>` blocks of
JSON after its other text. So a reply is always one string, which is stored, replayed and shown.
"""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from worldloom.core.settings import Json
from worldloom.core.tools import TOOL_NAME, read_json
from worldloom.models.reasoning import replace_delimiters, split_reply, with_think_tags

CALL, END_CALL = "<tool_call>", "</tool_call>"
_OPENING = re.compile(rf"{CALL}\s*")
_CLOSING = re.compile(rf"\s*(?:{END_CALL}|\Z)")  # a stop string may have taken the last tag


class UnreadableCallError(ValueError):
    """A reply opens a tool call, and what follows is no call. The agent is shown the message."""

    def __init__(self) -> None:
        super().__init__("it has a tool call that is not a name with a JSON object of arguments")


class ToolCall(NamedTuple):
    """One call, which may name a tool that does not exist."""

    name: str
    arguments: Json

    @classmethod
    def of(cls, function: Any) -> "ToolCall":
        """From `{"name": ..., "arguments": ...}`, whose arguments may be an object or its JSON."""
        try:
            name, arguments = (
                function["name"],
                function.get("arguments", function.get("parameters")),
            )
            if isinstance(arguments, str):
                text = arguments.strip() or "{}"
                arguments, end = read_json(text)
                arguments = arguments if end == len(text) else text
            if TOOL_NAME.fullmatch(name) and isinstance(arguments, dict | None):
                return cls(name, arguments or {})
        except (LookupError, TypeError, ValueError, RecursionError):
            pass
        raise UnreadableCallError


class CallingReply(NamedTuple):
    """A reply's tool calls, and all its other text, reasoning included."""

    text: str
    calls: Sequence[ToolCall]


def write_calls(calls: Iterable[ToolCall], text: str = "") -> str:
    """The reply that says `text` and then makes the calls."""
    return "\n".join(filter(None, (text, *(call_block(call._asdict()) for call in calls))))


def call_block(function: Any) -> str:
    """A call's block, also for one that `ToolCall.of` refuses."""
    written = json.dumps(function, ensure_ascii=False)
    # An argument that quotes `</think>` must not turn the reply before it into reasoning.
    written = replace_delimiters(written, lambda text: f"\\u{ord(text[0]):04x}{text[1:]}")
    return f"{CALL}\n{written}\n{END_CALL}"


def read_calls(reply: str) -> CallingReply:
    """The calls outside a reply's reasoning. Raises UnreadableCallError."""
    split = split_reply(reply)
    answer, position = split.answer, 0
    texts, calls = [], []
    while opening := _OPENING.search(answer, position):
        try:
            function, end = read_json(answer, opening.end())
        except (ValueError, RecursionError):
            raise UnreadableCallError from None
        if not (closing := _CLOSING.match(answer, end)):
            raise UnreadableCallError
        texts.append(answer[position : opening.start()])
        calls.append(ToolCall.of(function))
        position = closing.end()
    if not calls:
        return CallingReply(reply, ())
    rest = split._replace(answer="".join(texts) + answer[position:], unclosed=None)
    return CallingReply(with_think_tags(rest).strip(), calls)


def calls_in(reply: str) -> CallingReply:
    """Like `read_calls`, but a reply with an unreadable call is all text.

    That is how such a reply stands in a conversation, since servers refuse a broken call there.
    """
    try:
        return read_calls(reply)
    except UnreadableCallError:
        return CallingReply(reply, ())
