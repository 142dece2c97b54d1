"""`${env:NAME}`, which stands in recipes and stored runs for an environment variable."""

import os
import re
from typing import Any, get_args

from pydantic import SecretStr
from pydantic.fields import FieldInfo

from worldloom.core.secrets import Secret, is_secret_name, register
from worldloom.core.settings import is_marked

REFERENCE = re.compile(r"\$\{env:([^{}]*)\}")
_WORDS = re.compile(r"[a-z_ ]{0,15}|<.*>")  # as a `sort_key` or a `stop_token` holds


def variables_in(text: str) -> list[str]:
    """The names of the environment variables that a text refers to."""
    return REFERENCE.findall(text)


def holds_type(annotation: Any, kind: object) -> bool:
    """Whether a type is `kind`, or is made with it."""
    return annotation is kind or any(holds_type(part, kind) for part in get_args(annotation))


def is_secret_field(field: FieldInfo) -> bool:
    return is_marked(field, "secret") or holds_type(field.annotation, SecretStr)


def looks_like_credential(key: str, variable: str, value: str) -> bool:
    """For a key that is not marked as a secret, but whose name or variable suggests one."""
    return (is_secret_name(key) or is_secret_name(variable)) and not _WORDS.fullmatch(value)


def expanded(tree: Any, key: str, *, is_secret: bool) -> Any:
    """A trusted run's stored value, with the variables that are set here read again."""
    if isinstance(tree, dict):
        return {name: expanded(child, name, is_secret=is_secret) for name, child in tree.items()}
    if isinstance(tree, list):
        return [expanded(child, key, is_secret=is_secret) for child in tree]
    if not isinstance(tree, str):
        return tree
    values = {name: os.environ[name] for name in variables_in(tree) if name in os.environ}
    register(
        Secret(name, value, is_secret or looks_like_credential(key, name, value))
        for name, value in values.items()
    )
    return REFERENCE.sub(lambda match: values.get(match[1], match[0]), tree)
