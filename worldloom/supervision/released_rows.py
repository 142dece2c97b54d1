"""Checking the messages of a row that 0.1.0 wrote, whose wording is no longer known.

The row is compared with the messages that its evidence gives today, in all but their wording.
"""

import re
from collections.abc import Mapping, Sequence
from string import Formatter
from typing import Any

from worldloom.core.observations import Message
from worldloom.core.secrets import redact_data
from worldloom.supervision.dataset import require

_REASONING = re.compile(r"<reasoning>.*?</reasoning>|<think>[^<]*</think>", re.DOTALL)
_OPTION = re.compile(r"^[A-D]\. .*$", re.MULTILINE)


def fields_alone(template: str) -> str:
    """A template without its words: each field on a line of its own, in the same order."""
    return "\n".join(f"{{{field}}}" for _, field, _, _ in Formatter().parse(template) if field)


def check_released_messages(
    stored: Sequence[Mapping[str, Any]], written: Sequence[Message], has_fields_alone: bool
) -> None:
    """Replies and options must be the same. A prompt of fields alone must be in the stored one."""
    roles = [message["role"] for message in stored]
    require(roles == [message.role for message in written], "its turns are not its evidence's")
    for message, own in zip(stored, written, strict=True):
        text, expected = message["content"], redact_data(own.content)
        if own.role == "assistant":
            is_same = _REASONING.sub("", text) == _REASONING.sub("", expected)
            require(is_same, "its reply is not its answer")
        elif own.role == "user":
            is_same = _OPTION.findall(text) == _OPTION.findall(expected)
            require(is_same, "its options are not its evidence's")
            is_stated = not has_fields_alone or _has_lines(text, expected)
            require(is_stated, "its question is not its evidence's")


def _has_lines(text: str, expected: str) -> bool:
    """Whether a text has each line, in order, and not as a part of a longer list or word."""
    position = 0
    for line in filter(str.strip, expected.splitlines()):
        whole = rf"(?<![\w|]){re.escape(line)}(?![\w|])" if line[-1].isalnum() else re.escape(line)
        if not (match := re.compile(whole).search(text, position)):
            return False
        position = match.end()
    return True
