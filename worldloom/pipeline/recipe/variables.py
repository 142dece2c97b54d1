"""What each `${env:NAME}` of a recipe stands for, which decides how a run stores and pins it."""

from typing import Any, NamedTuple

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from worldloom.core.references import (
    holds_type,
    is_secret_field,
    looks_like_credential,
    variables_in,
)
from worldloom.core.secrets import Secret, is_secret_name, url_credentials
from worldloom.core.settings import choices_of, is_marked
from worldloom.core.util.trees import Key, value_at
from worldloom.pipeline.recipe.cluster import SecretKey
from worldloom.pipeline.recipe.document import Document
from worldloom.pipeline.recipe.model import Recipe

SHELL_KEY = ("train", "run")
# These name a run, or files that are pinned by their content and so may move.
_PLACES = (("name",), ("scenes", "path"), ("instances", "path"))
# These extend a run, and change nothing that it holds.
_EXTENTS = (("curriculum", "rounds"), ("scenes", "procedural"))


class Use(NamedTuple):
    """One key whose value reads variables."""

    key: Key
    reference: str  # as written
    is_hidden: bool  # a run stores the reference, and never the value
    is_pinned: bool
    secrets: list[Secret]


class _Field(NamedTuple):
    info: FieldInfo
    is_built_in: bool


def uses_of(recipe: Recipe, document: Document) -> list[Use]:
    """Those that an override has replaced are left out, and so is `from`, which is stored."""
    return [
        _use(recipe, document, key, reference)
        for key, reference in document.references.items()
        if key[0] != "from" and value_at(document.tree, key) is not None
    ]


def is_secret_key(recipe: Recipe, key: Key) -> bool:
    return any(is_secret_field(field.info) for field in _fields_along(recipe, key)[0])


def _use(recipe: Recipe, document: Document, key: Key, reference: str) -> Use:
    fields, value = _fields_along(recipe, key)
    last, written = fields[-1], value_at(document.tree, key)
    values = {name: document.variables[name] for name in variables_in(reference)}
    is_secret = is_secret_key(recipe, key) or any(
        isinstance(recipe.cluster.env.get(name), SecretKey) for name in values
    )
    is_operational = is_secret or any(is_marked(field.info, "operational") for field in fields)
    is_place = key in _PLACES or (key[0] == "environments" and key[2:] in _PLACES[1:])
    is_extent = key in _EXTENTS or (key[0] == "environments" and key[2:] in _EXTENTS)
    # Any text in a plug-in's key, or that Worldloom passes on unread, may be a token.
    is_opaque = not last.is_built_in or holds_type(last.info.annotation, Any) or key == SHELL_KEY
    is_choice = (
        not isinstance(written, str)
        or written.lower() in map(str.lower, map(str, choices_of(last.info.annotation)))
        or (key[-1] == "kind" and last.is_built_in and not is_opaque)
        or (isinstance(value, BaseModel) and (last.is_built_in or hasattr(value, "kind")))
    )
    is_suspect = any(map(is_secret_name, values)) or bool(url_credentials(str(written)))
    is_hidden = is_secret_key(recipe, key) or (
        not is_choice and (is_opaque or is_operational or is_place or is_suspect)
    )
    secrets = [
        Secret(name, text, is_secret or (is_opaque and looks_like_credential(key[-1], name, text)))
        for name, text in values.items()
        if is_hidden
    ]
    return Use(key, reference, is_hidden, not (is_operational or is_place or is_extent), secrets)


def _fields_along(recipe: Recipe, key: Key) -> tuple[list[_Field], Any]:
    """The fields that lead to a key, and the value there, or None if a validator has moved it."""
    fields: list[_Field] = []
    value: Any = recipe
    for part in key:
        if not isinstance(value, BaseModel):
            value = value_at(value, (part,))
            continue
        owner = type(value)
        name = next((n for n, f in owner.model_fields.items() if (f.alias or n) == part), None)
        if name is None:
            return fields, None
        declaring = next(c for c in owner.__mro__ if name in vars(c).get("__annotations__", {}))
        is_built_in = declaring.__module__.startswith("worldloom.")
        fields.append(_Field(owner.model_fields[name], is_built_in))
        value = getattr(value, name)
    return fields, value
