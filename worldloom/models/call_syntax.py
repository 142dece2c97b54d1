"""Reading tool calls in a model's own syntax, which is learnt from its chat template.

The template is given calls with known names and values, and the text around those is the syntax.
This covers the families whose arguments are one JSON object, or lie between tags.
"""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from worldloom.core.settings import Json
from worldloom.core.tools import Tool, read_json, required_parameters
from worldloom.models.calls import CallingReply, ToolCall, UnreadableCallError, calls_in
from worldloom.models.reasoning import split_reply, with_think_tags

_TEXT = {"type": "string"}
_PARAMETERS = required_parameters(KEY_A=_TEXT, KEY_B=_TEXT, KEY_C={"type": "integer"})
PROBE_TOOLS = [Tool(name, "DESCRIPTION", _PARAMETERS).schema for name in ("NAME_A", "NAME_B")]
PROBE_CALLS = [
    ToolCall("NAME_A", {"KEY_A": "VALUE_A", "KEY_B": "VALUE_B", "KEY_C": 1}),
    ToolCall("NAME_B", {"KEY_A": "2", "KEY_B": "two\nlines", "KEY_C": 3}),
]
_PYTHON_WORDS = {"True": True, "False": False, "None": None}  # as some templates write values

# Given a reply with all its special tokens, and the tools. Raises UnreadableCallError.
CallReader = Callable[[str, Sequence[Json]], CallingReply]


def learn_reader(write: Callable[[Sequence[ToolCall]], str]) -> CallReader | None:
    """A reader of the calls that `write` spells, or None if it would not read them back."""
    one, calls = write(PROBE_CALLS[:1]), PROBE_CALLS
    try:
        two = write(calls)
    except Exception:  # a template can raise anything, as some do at a second call
        two, calls = one, calls[:1]
    if list(calls_in(two).calls) == calls:
        return lambda reply, tools: CallingReply(reply, ())  # it needs no rewriting
    with suppress(ValueError):
        reader = _Syntax(one, two).read
        if list(reader(two, PROBE_TOOLS).calls) == calls:
            return reader
    return None


class _Syntax:
    """Made from a reply with the first probe call, and one with both. Raises ValueError."""

    def __init__(self, one: str, two: str) -> None:
        lead, rest = one.split("NAME_A")
        # What opens the list of calls stands before the first alone.
        opening = _common_ending(lead, two.partition("NAME_B")[0]) if one != two else lead
        if not opening.strip():
            raise ValueError("nothing marks a call")
        self._lead, self._opening = _pattern(lead), _pattern(opening)
        self._takes_several = one != two
        self._argument: re.Pattern[str] | None = None
        if as_json := re.search(r'\{\s*"KEY_A"\s*:\s*"VALUE_A"', rest):
            after_name = _pattern(rest[: as_json.start()]).pattern
        else:
            _, before_value, between, _ = re.split("KEY_A|VALUE_A|KEY_B", rest)
            closing, tag, key_opening = between.rpartition("<")
            if not closing.strip():
                raise ValueError("nothing ends a value")
            # A value keeps its spaces, but for a line break that the template puts at each end.
            start = r"\n?" * before_value.endswith("\n")
            end = r"\n?" * closing.startswith("\n") + re.escape(closing.strip())
            self._argument = re.compile(
                rf"[^<]*{_pattern(tag + key_opening).pattern}([\w-]+)"
                rf"\s*{_pattern(before_value).pattern}{start}(.*?){end}",
                re.DOTALL,
            )
            after_name = ""
        self._name = re.compile(rf"\s*([\w-]+)\s*{after_name}\s*")

    def read(self, reply: str, tools: Sequence[Json]) -> CallingReply:
        split = split_reply(reply)
        answer = split.answer
        if not (lead := self._lead.search(answer)):
            return CallingReply(reply, ())
        calls, position = [], lead.start()
        while opening := self._opening.search(answer, position):
            if not (name := self._name.match(answer, opening.end())):
                raise UnreadableCallError
            arguments, position = self._arguments(answer, name.end(), _properties(name[1], tools))
            calls.append(ToolCall.of({"name": name[1], "arguments": arguments}))
        if len(calls) > 1 and not self._takes_several:  # the next prompt could not be written
            raise UnreadableCallError
        before = split._replace(answer=answer[: lead.start()], unclosed=None)
        return CallingReply(with_think_tags(before).strip(), calls)

    def _arguments(self, reply: str, position: int, properties: Json) -> tuple[Any, int]:
        if self._argument is None:
            try:
                return read_json(reply, position)
            except (ValueError, RecursionError):
                raise UnreadableCallError from None
        arguments = {}
        while match := self._argument.match(reply, position):
            arguments[match[1]] = _typed(match[2], properties.get(match[1], {}))
            position = match.end()
        return arguments, position


def _properties(name: str, tools: Sequence[Json]) -> Json:
    functions = {tool["function"]["name"]: tool["function"] for tool in tools}
    return functions.get(name, {}).get("parameters", {}).get("properties", {})


def _typed(text: str, schema: Json) -> Any:
    """Between tags the string "2" and the number 2 look alike, so the schema decides."""
    if any("string" in choice.get("type", ()) for choice in schema.get("anyOf", [schema])):
        return text
    with suppress(ValueError, RecursionError):
        value, end = read_json(text.strip())
        if end == len(text.strip()):
            return value
    return _PYTHON_WORDS.get(text.strip(), text)


def _pattern(text: str) -> re.Pattern[str]:
    """Models do not always space a call as their template does."""
    return re.compile(r"\s*".join(map(re.escape, text.split())))


def _common_ending(first: str, second: str) -> str:
    return os.path.commonprefix([first[::-1], second[::-1]])[::-1]  # noqa: RUF071
