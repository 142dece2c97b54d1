"""Looking through nested settings."""

import copy
from collections.abc import Iterator
from typing import Any, TypeVar

from pydantic import BaseModel

T = TypeVar("T")
Key = tuple[str, ...]  # list positions too are strings here


def settings_within(
    value: Any, kind: type[T], above: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], T]]:
    """All values of a class in a tree of settings, each with its key."""
    if isinstance(value, kind):
        yield above, value
    if isinstance(value, BaseModel | dict | list):
        for key, child in enumerate(value) if isinstance(value, list) else dict(value).items():
            yield from settings_within(child, kind, (*above, str(key)))


def value_at(tree: Any, key: Key) -> Any:
    """The value at a key of nested settings, dicts and lists, or None if there is none."""
    for part in key:
        if isinstance(tree, list):
            tree = tree[int(part)] if part.isdecimal() and int(part) < len(tree) else None
        else:
            tree = dict(tree).get(part) if isinstance(tree, dict | BaseModel) else None
    return tree


def with_value(tree: Any, key: Key, value: Any) -> Any:
    """A copy of a tree, with another value at one key."""
    if not key:
        return value
    changed, slot = copy.copy(tree), int(key[0]) if isinstance(tree, list) else key[0]
    changed[slot] = with_value(tree[slot], key[1:], value)
    return changed
