"""Choosing a few of many, with no chance involved, so that a run always gives the same report."""

import itertools
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

T = TypeVar("T")


def spread(items: Sequence[T], most: int) -> list[T]:
    """Up to `most` items, evenly spaced."""
    count = min(most, len(items))
    return [items[i * len(items) // count] for i in range(count)]


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def in_turns(groups: Iterable[Iterable[T]]) -> list[T]:
    """The first of each group, then the second of each, and so on: any start of it is varied."""
    turns = itertools.zip_longest(*groups)
    return [item for turn in turns for item in turn if item is not None]
