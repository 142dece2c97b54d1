"""A section of a recipe, given as flags of a command that takes no recipe."""

from collections.abc import Mapping
from typing import TypeVar

from pydantic import ValidationError

from worldloom.core.errors import InputError
from worldloom.core.settings import Settings
from worldloom.core.util.numbers import validate
from worldloom.pipeline.recipe.document import Document
from worldloom.pipeline.recipe.model import explain

S = TypeVar("S", bound=Settings)


def read_flags(section: type[S], flags: Mapping[str, object]) -> S:
    """Each flag is YAML for the key of its name, or None for the default."""
    values = {k: Document(str(v), f"--{k}").tree for k, v in flags.items() if v is not None}
    try:
        return validate(section, values)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"--{'.'.join(map(str, first['loc']))}: {explain(first)}") from error
