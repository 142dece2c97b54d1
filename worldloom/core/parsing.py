"""Settings that are written as in a recipe, but come from a call or another program's files."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from pydantic import ValidationError

from worldloom.core.errors import InputError
from worldloom.core.settings import Settings, explain
from worldloom.core.util.numbers import validate

S = TypeVar("S", bound=Settings)


def parse_settings(settings: type[S], given: Any, name: str) -> S:
    try:
        return validate(settings, _plain(given))
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, (name, *first["loc"]))).lstrip(".")
        raise InputError(f"{key}: {explain(first)}") from error


def _plain(given: Any) -> Any:
    """Trainers hand over OmegaConf's containers, which strict validation refuses."""
    if isinstance(given, Mapping):
        return {key: _plain(value) for key, value in given.items()}
    if isinstance(given, Sequence) and not isinstance(given, str):
        return [*map(_plain, given)]
    return given
