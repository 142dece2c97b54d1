"""Tools: a scene's actions as functions with JSON schemas, for models that call tools.

A call and an action are two spellings of one thing. `click(3)` is the action of a call to the tool
`click` with the arguments `{"control": 3}`, so environments, graphs and labels know only actions.
"""

import functools
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from worldloom.core.errors import InputError, suggest
from worldloom.core.settings import Json

TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")  # what OpenAI's API allows
_KEYWORD = re.compile(r"\s*(?:([\w-]+)\s*=\s*)?")
_COMMA = re.compile(r"\s*(?:,|\Z)")
_LONGEST_PROBLEM = 200  # characters, since a validator quotes the whole value


def required_parameters(**properties: Json) -> Json:
    """The JSON schema of an object that must have all of these properties."""
    return {"type": "object", "properties": properties, "required": list(properties)}


@dataclass(frozen=True)
class Tool:
    """A function that an agent may call, and whose calls are actions.

    A call's action is the name alone if it has no arguments. Otherwise it is `name(1, "a", k=2)`:
    JSON values, in the order of the schema's `properties`, and named after the first gap.
    `arguments` reads an action back.
    """

    name: str
    description: str = ""
    parameters: Json = field(default_factory=required_parameters)  # a JSON schema of an object
    # Whether each call is answered with its own observation. If not, only a turn's last call is.
    has_result: bool = True

    def __post_init__(self) -> None:
        if not TOOL_NAME.fullmatch(self.name):
            raise InputError(
                f"a tool cannot be named {self.name!r}; use up to 64 letters, digits, '_' and '-'"
            )

    @property
    def schema(self) -> Json:
        """The tool as OpenAI's API and chat templates take it."""
        parameters = {"type": "object", "properties": {}} | self.parameters
        function = {"name": self.name, "description": self.description, "parameters": parameters}
        return {"type": "function", "function": function}

    @property
    def summary(self) -> str:
        """A line that tells an agent how to write the action, where tools are not called."""
        fields = self.parameters.get("properties", {})
        shapes = {name: _without_titles(field) for name, field in fields.items()}
        details = f" Arguments: {json.dumps(shapes)}" if any(shapes.values()) else ""
        return f"- {self.name}({', '.join(fields)}): {' '.join(self.description.split())}{details}"

    def problem(self, arguments: Json) -> str | None:
        """Why a call's arguments do not fit the schema, in words for the agent."""
        for key in () if self.parameters.get("additionalProperties") else arguments:
            if key not in self._names:
                return f"{self.name} has no argument '{key[:40]}'; {suggest(key[:40], self._names)}"
        error = next(self._validator.iter_errors(arguments), None) if self._names else None
        if error is None:
            return None
        where = f"the argument '{error.path[0]}'" if error.path else "the call"
        return f"{where} of {self.name} is invalid: {error.message[-_LONGEST_PROBLEM:]}"

    def action(self, arguments: Json) -> str:
        """A call as text for `Scene.parse_action`."""
        names = [*(name for name in self._names if name in arguments)]
        names += sorted(arguments.keys() - names)
        values = [
            ("" if self._names[: number + 1] == names[: number + 1] else f"{name}=")
            + json.dumps(arguments[name], ensure_ascii=False, sort_keys=True)
            for number, name in enumerate(names)
        ]
        # No value may pass for a separator between actions, or for a tag of the reply around it.
        text = ", ".join(values).replace("|", "\\u007c").replace("<", "\\u003c")
        return f"{self.name}({text})" if values else self.name

    def arguments(self, action: str) -> Json | None:
        """The arguments of the call that an action spells, or None if it calls another tool."""
        name, bracket, rest = action.partition("(")
        if name.strip() != self.name or (bracket and not rest.endswith(")")):
            return None
        try:
            return self._read_values(rest[:-1].strip())
        except (ValueError, IndexError, RecursionError):
            # A single value may be written with no quotes, as in scroll(up).
            return {self._names[0]: rest[:-1].strip()} if len(self._names) == 1 else None

    def _read_values(self, text: str) -> Json:
        arguments: Json = {}
        while text:
            keyword = _KEYWORD.match(text)
            assert keyword is not None
            value, end = read_json(text, keyword.end())
            if not (comma := _COMMA.match(text, end)):
                raise ValueError("a value is followed by no comma")
            arguments[keyword[1] or self._names[len(arguments)]] = value
            text = text[comma.end() :]
        return arguments

    @functools.cached_property
    def _names(self) -> list[str]:
        return list(self.parameters.get("properties", ()))

    @property
    def _validator(self) -> Any:
        from jsonschema import Draft202012Validator
        from referencing import Registry

        # With no registry of its own, a validator would download what a `$ref` names.
        return Draft202012Validator(self.parameters, registry=Registry())


def _without_titles(field: Json) -> Json:
    return {key: value for key, value in field.items() if key != "title"}


class TextTool(Tool):
    """A tool whose one argument is the whole action, such as a program or a document."""

    def __init__(self, name: str, description: str, argument: str) -> None:
        parameters = required_parameters(**{argument: {"type": "string"}})
        super().__init__(name, description, parameters, has_result=False)

    def action(self, arguments: Json) -> str:
        return arguments[self._names[0]]

    def arguments(self, action: str) -> Json | None:
        return {self._names[0]: action}


@dataclass(frozen=True)
class _ActionTool(Tool):
    """Stands for one action with no arguments, whose text may be no valid name for a tool."""

    text: str = ""

    def action(self, arguments: Json) -> str:
        return self.text

    def arguments(self, action: str) -> Json | None:
        return {} if action == self.text else None


# For the actions of a scene that parses more than it declares.
ANY_ACTION = TextTool("act", "Takes an action, written as the rules say.", "action")


def action_tools(actions: Iterable[str]) -> list[Tool]:
    """A tool for each action that takes no arguments."""
    tools: dict[str, Tool] = {}
    for number, action in enumerate(actions):
        name = re.sub(r"[^\w-]+", "_", action, flags=re.ASCII)[:64]
        if not name[:1].isalpha() or name in (*tools, ANY_ACTION.name):
            name = f"action_{action if re.fullmatch('[0-9]{1,9}', action) else f'n{number}'}"
        tools[name] = _ActionTool(
            name, f"Takes the action {action}.", has_result=False, text=action
        )
    return list(tools.values())


def tools_cell(tools: Iterable[Tool]) -> str:
    """Tools as the column `tools` stores them."""
    return json.dumps([tool.schema for tool in tools], ensure_ascii=False)


def read_json(text: str, start: int = 0) -> tuple[Any, int]:
    """The JSON value at a position, and where it ends. Raises ValueError or RecursionError.

    Line breaks in strings are allowed. What cannot be stored is not: NaN, or half a character.
    """
    value, end = json.JSONDecoder(strict=False).raw_decode(text, start)
    json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    return value, end
