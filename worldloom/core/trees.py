"""Looking through nested settings."""

from collections.abc import Iterator
from typing import Any, TypeVar

from pydantic import BaseModel

T = TypeVar("T")


def settings_within(
    value: Any, kind: type[T], above: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], T]]:
    """All values of a class in a tree of settings, each with its key."""
    if isinstance(value, kind):
        yield above, value
    if isinstance(value, BaseModel | dict | list):
        for key, child in enumerate(value) if isinstance(value, list) else dict(value).items():
            yield from settings_within(child, kind, (*above, str(key)))
