"""YAML read into plain values, with the place where each was written."""

import os
import re
from collections.abc import Mapping
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from worldloom.core.errors import InputError

Key = tuple[str, ...]  # list positions too are strings here

MOST_BYTES = 2_000_000
MOST_VALUES = 200_000  # after aliases are expanded
MOST_DEPTH = 32

_REFERENCE = re.compile(r"\$\{env:([^}]*)\}")
_TAG = "tag:yaml.org,2002:"


def variables_in(text: str) -> list[str]:
    return _REFERENCE.findall(text)


class Document:
    def __init__(self, text: str, name: str, variables: Mapping[str, str] = os.environ) -> None:
        self.name = name
        self.variables = variables
        self.references: dict[Key, str] = {}  # values as written, where they read a variable
        self._places: dict[Key, str] = {}
        self._values_left = MOST_VALUES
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

    def set(self, key: Key, value: Any, flag: str) -> None:
        self._forget(key)
        self._put(key, value, flag)

    def set_from_text(self, assignment: str, flag: str | None = None) -> None:
        """Apply `a.b=VALUE`. The value is YAML, and replaces all that was there."""
        path, equals, text = assignment.partition("=")
        key, flag = tuple(path.strip().split(".")), flag or f"--set {path}"
        if not equals or not all(key):
            raise InputError(f"--set {assignment}: write it as KEY=VALUE, such as seed=3")
        self._forget(key)
        self._put(key, self._read(text, key, flag), flag)

    def _forget(self, key: Key) -> None:
        for known in (self._places, self.references):
            for below in [found for found in known if found[: len(key)] == key]:
                del known[below]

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
            node = YAML(typ="safe", pure=True).compose(text)
        except RecursionError as error:
            raise InputError(f"{flag or self.name}: is nested over {MOST_DEPTH} deep") from error
        except YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            place = flag or (f"{self.name}:{mark.line + 1}" if mark else self.name)
            problem = getattr(error, "problem", None) or str(error).splitlines()[0]
            hint = "; indent with spaces" if "'\\t'" in problem else ""
            if "${" in text and "{" in problem:
                hint = "; put quotes round a value with ${env:NAME}"
            raise InputError(f"{place}: is not valid YAML: {problem}{hint}") from error
        return None if node is None else self._convert(node, key, flag)

    def _convert(self, node: Node, key: Key, flag: str | None) -> Any:
        self._places.setdefault(key, flag or f"{self.name}:{node.start_mark.line + 1}")
        self._values_left -= 1
        if self._values_left < 0 or len(key) > MOST_DEPTH:
            limits = f"{MOST_VALUES:,} values or {MOST_DEPTH} levels"
            raise InputError(f"{self.place(key)}: expands to more than {limits}")
        if not str(node.tag).startswith(_TAG) or "python" in str(node.tag):
            raise self.error(key, f"the tag {node.tag} is not supported")
        if isinstance(node, SequenceNode):
            return [self._convert(item, (*key, str(i)), flag) for i, item in enumerate(node.value)]
        if isinstance(node, MappingNode):
            return self._mapping(node, key, flag)
        if _REFERENCE.search(node.value):
            return self._expand(node.value, key)
        return _scalar(node)

    def _mapping(self, node: MappingNode, key: Key, flag: str | None) -> dict[str, Any]:
        found: dict[str, Any] = {}
        bases: list[Node] = []
        for name, value in node.value:
            place = flag or f"{self.name}:{name.start_mark.line + 1}"
            if not isinstance(name, ScalarNode):
                raise InputError(f"{place}: a key must be a plain name")
            if str(name.tag) == f"{_TAG}merge":
                bases += value.value if isinstance(value, SequenceNode) else [value]
                continue
            below = (*key, name.value)
            if name.value in found:
                raise InputError(f"{place}: {'.'.join(below)}: is also set at {self.place(below)}")
            self._places.setdefault(below, place)
            found[name.value] = self._convert(value, below, flag)
        for base in bases:
            if not isinstance(base, MappingNode) or base is node:
                raise self.error(key, "only another mapping can be merged with <<")
            found = self._convert(base, key, flag) | found
        return found

    def _expand(self, text: str, key: Key) -> Any:
        try:
            expanded = _REFERENCE.sub(lambda match: self.variables[match[1]], text)
        except KeyError as error:
            raise self.error(key, f"the environment variable {error.args[0]} is not set") from None
        self.references[key] = text
        is_literal = re.fullmatch(r"true|false|-?(0|[1-9]\d{0,17})(\.\d+)?", expanded)
        if is_literal and _REFERENCE.fullmatch(text):
            return _scalar(YAML(typ="safe", pure=True).compose(expanded))
        return expanded


def _scalar(node: Node) -> Any:
    """Dates stay text, and so does 010, which YAML's versions read as different numbers."""
    kind, text = str(node.tag).removeprefix(_TAG), node.value
    try:
        if kind == "int":
            return int(text.replace("_", ""), 0)
        if kind == "float":
            return float(text.replace("_", ""))
    except ValueError:
        return text
    return {"null": None, "bool": text.lower() == "true"}.get(kind, text)
