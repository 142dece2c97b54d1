"""Validation that reads a quoted number as a number, wherever a key refuses it as text."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from worldloom.core.util.trees import Key, value_at

M = TypeVar("M", bound=BaseModel)

# 010 is left out, since YAML's versions read it as different numbers.
_NUMBER = re.compile(r"[-+]?(?!0\d)(\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_LONGEST_NUMBER = 100  # characters


def parse_number(text: str) -> int | float | None:
    if len(text) > _LONGEST_NUMBER or not _NUMBER.fullmatch(text):
        return None
    text = text.replace("_", "")
    if text.lstrip("+-").isdigit():
        return int(text)
    number = float(text)
    # 1e6 is written for a count, and a key that takes any number takes a whole one too.
    is_count = "e" in text.lower() and number.is_integer() and abs(number) < 2**53
    return int(number) if is_count else number


def validate(model: type[M], tree: Any, texts: Mapping[Key, str] = {}) -> M:
    """Validate a tree, and change in it each value that must be read the other way.

    `texts` holds the text of values that were read as numbers, for keys that take only text.
    Going by the errors also covers shorthands and plug-ins, whose types do not tell what they take.
    """
    texts, settled = dict(texts), set()
    while True:
        try:
            return model.model_validate(tree)
        except ValidationError as error:
            changes: dict[Key, Any] = {}
            for detail in error.errors():
                for key, value in _refused(tree, detail["loc"]):
                    if key in settled:
                        continue
                    if not isinstance(value, str):
                        if key in texts and detail["type"] == "string_type":
                            changes[key] = texts[key]
                    elif (number := parse_number(value.strip())) is not None:
                        changes[key], texts[key] = number, value
            if not changes:
                raise
        for key, value in changes.items():
            parent = value_at(tree, key[:-1])
            parent[int(key[-1]) if isinstance(parent, list) else key[-1]] = value
            if isinstance(value, str):
                settled.add(key)


def _refused(tree: Any, location: tuple[int | str, ...]) -> Iterator[tuple[Key, Any]]:
    """The scalars that an error is about. Its location may also name the members of unions."""
    key: Key = ()
    for part in map(str, location):
        if value_at(tree, (*key, part)) is not None:
            key = (*key, part)
    value = value_at(tree, key)
    if isinstance(value, list):
        yield from (((*key, str(number)), item) for number, item in enumerate(value))
    elif key:
        yield key, value
