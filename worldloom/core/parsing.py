"""Settings that are written as in a recipe, but come from a call or another program's files."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from pydantic import ValidationError

from worldloom.core.errors import InputError
from worldloom.core.settings import Settings, explain
from worldloom.core.util.numbers import validate

S = TypeVar("S", bound=Settings)


def parse_settings(settings: type[S], section: Any, name: str) -> S:
    try:
        return validate(settings, _plain(section))
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, (name, *first["loc"]))).lstrip(".")
        raise InputError(f"{key}: {explain(first)}") from error


def _plain(tree: Any) -> Any:
    """Trainers hand over OmegaConf's containers, which strict validation refuses."""
    if isinstance(tree, Mapping):
        return {key: _plain(value) for key, value in tree.items()}
    if isinstance(tree, Sequence) and not isinstance(tree, str):
        return [*map(_plain, tree)]
    return tree
