"""YAML read into plain values, with the place where each was written."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from worldloom.core.errors import InputError
from worldloom.core.references import REFERENCE, variables_in
from worldloom.core.util.numbers import parse_number
from worldloom.core.util.trees import Key

__all__ = ["MOST_BYTES", "Document", "Key", "variables_in"]

MOST_BYTES = 1_000_000
# These three hold once aliases are expanded. Keys count as values.
MOST_VALUES = 20_000
MOST_CHARACTERS = 10_000_000
MOST_DEPTH = 32

_LITERAL = re.compile(  # narrower than YAML's numbers, which a token or a tag may look like
    r"true|false|-?((0|[1-9]\d{0,17}|[1-9]\d{0,2}(_\d{3}){1,5})(\.\d+)?|\d(\.\d+)?e[-+]?\d\d?)"
)
_LONGEST_NUMBER = 100  # characters
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")  # which an escape can spell, and no file can hold
_ODD_SPACE = re.compile(r"[\N{NO-BREAK SPACE}\N{EM SPACE}\N{EN SPACE}]")
_PLAIN_SPACES = "the text has no-break or wide spaces, as from a web page; retype them"
_TOO_MANY = f"expands to more than the limit of {MOST_VALUES:,} values"
_TOO_DEEP = f"is nested more than the limit of {MOST_DEPTH} levels deep"
_TAG = "tag:yaml.org,2002:"


class _PastLimitError(Exception):
    pass


class _BoundedComposer(Composer):
    """Stops at the limits, since the nodes of a whole file take a thousand times its size."""

    _nodes = _level = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self._nodes, self._level = self._nodes + 1, self._level + 1
        if self._nodes > MOST_VALUES or self._level > MOST_DEPTH + 1:
            raise _PastLimitError(_TOO_MANY if self._nodes > MOST_VALUES else _TOO_DEEP)
        node = super().compose_node(parent, index)
        self._level -= 1
        return node


def _compose(text: str) -> Node | None:
    yaml = YAML(typ="safe", pure=True)
    yaml.Composer = _BoundedComposer
    return yaml.compose(text)


class Document:
    """A recipe's YAML, parsed into `tree`, with the position of each key for error messages."""

    def __init__(self, text: str, name: str, variables: Mapping[str, str] = os.environ) -> None:
        self.name = name
        self.variables = variables
        self.references: dict[Key, str] = {}  # values as written, where they read a variable
        self.texts: dict[Key, str] = {}  # what those expanded to, before any was read as a number
        self._places: dict[Key, str] = {}
        self._values = self._characters = self._merging = 0
        self.tree = self._read(text, (), None)

    def place(self, key: Key) -> str:
        """Where a key was written or, if it is missing, the section that should hold it."""
        return next(
            (self._places[key[:n]] for n in range(len(key), -1, -1) if key[:n] in self._places),
            self.name,
        )

    def was_set(self, key: Key) -> bool:
        """Whether a value came from the command line."""
        return self.place(key).startswith("--")

    def error(self, key: Key, problem: str) -> InputError:
        return InputError(f"{self.place(key)}: {'.'.join(key) + ': ' if key else ''}{problem}")

    @contextmanager
    def blaming(self, key: Key) -> Iterator[None]:
        """Prefix an InputError with a key and the place where the key was written."""
        try:
            yield
        except InputError as error:
            raise self.error(key, str(error)) from error

    def set(self, key: Key, value: Any, flag: str) -> None:
        self._forget(key)
        self._put(key, value, flag)

    def set_from_text(self, assignment: str, flag: str | None = None) -> None:
        """Apply `a.b=VALUE`. The value is YAML, and replaces all that was there."""
        path, equals, text = assignment.partition("=")
        key, flag = tuple(path.strip().split(".")), flag or f"--set {path}"
        if not equals or not all(key) or len(key) > MOST_DEPTH:
            raise InputError(f"--set {assignment}: write it as KEY=VALUE, such as seed=3")
        self._forget(key)
        self._put(key, self._read(text, key, flag), flag)

    def _forget(self, key: Key) -> None:
        for by_key in (self._places, self.references, self.texts):
            for below in [other for other in by_key if other[: len(key)] == key]:
                del by_key[below]

    def _put(self, key: Key, value: Any, flag: str) -> None:
        parent = self.tree
        for depth, part in enumerate(key, start=1):
            slot: Any = part
            if isinstance(parent, list) and part.isdecimal() and int(part) < len(parent):
                slot = int(part)
            elif not isinstance(parent, dict):
                above = ".".join(key[: depth - 1])
                raise InputError(f"{flag}: {above} has no part '{part}'; set {above} as a whole")
            elif parent.get(part) is None:
                parent[part] = {}
                self._places[key[:depth]] = flag
            if depth == len(key):
                parent[slot] = value
            parent = parent[slot]
        self._places[key] = flag

    def _read(self, text: str, key: Key, flag: str | None) -> Any:
        try:
            node = _compose(text)
        except _PastLimitError as error:
            raise InputError(f"{flag or self.name}: {error}") from None
        except Exception as error:  # the library has assertions too, and lets `chr` raise
            mark = getattr(error, "problem_mark", None)
            place = flag or (f"{self.name}:{mark.line + 1}" if mark else self.name)
            problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
            hint = _hint(text, f"{getattr(error, 'context', '')} {problem}")
            raise InputError(f"{place}: is not valid YAML: {problem}{hint}") from error
        return None if node is None else self._convert(node, key, flag)

    def _convert(self, node: Node, key: Key, flag: str | None) -> Any:
        self._places.setdefault(key, flag or f"{self.name}:{node.start_mark.line + 1}")
        self._count(node, key)
        if not str(node.tag).startswith(_TAG) or "python" in str(node.tag):
            raise self.error(key, f"the tag {node.tag} is not supported")
        if isinstance(node, SequenceNode):
            return [self._convert(item, (*key, str(i)), flag) for i, item in enumerate(node.value)]
        if isinstance(node, MappingNode):
            return self._mapping(node, key, flag)
        if REFERENCE.search(node.value):
            return self._expand(node.value, key)
        return _scalar(node)

    def _count(self, node: Node, key: Key) -> None:
        text = node.value if isinstance(node, ScalarNode) else ""
        self._values, self._characters = self._values + 1, self._characters + len(text)
        if self._values > MOST_VALUES:
            problem = _TOO_MANY
        elif self._characters > MOST_CHARACTERS:
            problem = f"expands to more than the limit of {MOST_CHARACTERS:,} characters"
        elif len(key) + self._merging > MOST_DEPTH:
            problem = _TOO_DEEP
        elif odd := _NOT_TEXT.search(text):
            problem = f"holds {odd[0]!a}, which is no character of a text"
        else:
            return
        raise InputError(f"{self.place(key)}: {problem}")

    def _mapping(self, node: MappingNode, key: Key, flag: str | None) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        bases: list[Node] = []
        for name, value in node.value:
            place = flag or f"{self.name}:{name.start_mark.line + 1}"
            if not isinstance(name, ScalarNode):
                raise InputError(f"{place}: a key must be a plain name")
            self._count(name, key)
            if _ODD_SPACE.match(name.value):
                raise InputError(f"{place}: {_PLAIN_SPACES}")
            if str(name.tag) == f"{_TAG}merge":
                bases += value.value if isinstance(value, SequenceNode) else [value]
                continue
            below = (*key, name.value)
            if name.value in mapping:
                raise InputError(f"{place}: {'.'.join(below)}: is also set at {self.place(below)}")
            self._places.setdefault(below, place)
            mapping[name.value] = self._convert(value, below, flag)
        for base in bases:
            if not isinstance(base, MappingNode) or base is node:
                raise self.error(key, "only another mapping can be merged with <<")
            self._merging += 1
            mapping = self._convert(base, key, flag) | mapping
            self._merging -= 1
        return mapping

    def _expand(self, text: str, key: Key) -> Any:
        try:
            expanded = REFERENCE.sub(lambda match: self.variables[match[1]], text)
        except KeyError as error:
            raise self.error(key, f"the environment variable {error.args[0]} is not set") from None
        self.references[key], self.texts[key] = text, expanded
        if REFERENCE.fullmatch(text) and _LITERAL.fullmatch(expanded):
            return _scalar(_compose(expanded))
        return expanded


def _hint(text: str, problem: str) -> str:
    if "'\\t'" in problem:
        return "; indent with spaces"
    if "${" in text and "{" in problem:
        return "; put quotes round a value with ${env:NAME}"
    if "double-quoted" in problem and "escape" in problem:
        return "; put single quotes round a value with a backslash"
    return f"; {_PLAIN_SPACES}" if _ODD_SPACE.search(text) else ""


def _scalar(node: Any) -> Any:
    """Dates stay text, and so does 010, which YAML's versions read as different numbers."""
    kind, text = str(node.tag).removeprefix(_TAG), node.value
    if kind in ("int", "float") and len(text) > _LONGEST_NUMBER:
        return text
    try:
        if kind == "int":
            return int(text.replace("_", ""), 0)
        if kind == "float":
            number = parse_number(text)
            return float(text.replace("_", "")) if number is None else number
    except ValueError:
        return text
    return {"null": None, "bool": text.lower() == "true"}.get(kind, text)
