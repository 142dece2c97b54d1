"""A recipe's `${env:NAME}`s, which a job reads in its pod so that no manifest holds a secret."""

import os
from collections import defaultdict
from collections.abc import Sequence

from pydantic import ValidationError

from worldloom.core.references import variables_in
from worldloom.core.settings import Json
from worldloom.core.util.trees import Key, settings_within, with_value
from worldloom.pipeline.recipe.cluster import SecretKey
from worldloom.pipeline.recipe.loading import LoadedRecipe, read_document
from worldloom.pipeline.recipe.model import Recipe

_PLACEHOLDER = "secret"
_NOT_TEXT = {"int_type", "float_type", "bool_type", "literal_error"}


def pod_variables(location: str, overrides: Sequence[str]) -> dict[str, str]:
    """The variables for loading a recipe here. A variable that only pods have need not be set."""
    document, _ = read_document(location, overrides, defaultdict(str))
    cluster = document.tree.get("cluster")
    declared = cluster.get("env") if isinstance(cluster, dict) else None
    variables = dict(os.environ)
    for name, value in declared.items() if isinstance(declared, dict) else ():
        if isinstance(value, dict) or ("cluster", "env", name) in document.references:
            variables.setdefault(name, _PLACEHOLDER)
        else:
            variables[name] = value if isinstance(value, str) else str(value).lower()
    return variables


def without_secrets(loaded: LoadedRecipe) -> Json:
    """The recipe as written and overridden, with a reference wherever a value may be a secret."""
    document = loaded.document
    tree = {**document.tree, "output": loaded.recipe.output}
    for key, value in list(settings_within(tree, object)):
        is_leaf = not isinstance(value, dict | list)
        if is_leaf and key in document.references and _stays_a_reference(loaded, key):
            tree = with_value(tree, key, document.references[key])
    if isinstance(written := document.references.get(("from",)), str):  # a lone run, not a list
        _check_declared(loaded, ("from",))
        tree["from"] = written
    return tree


def _stays_a_reference(loaded: LoadedRecipe, key: Key) -> bool:
    declared = loaded.recipe.cluster.env
    names = variables_in(loaded.document.references[key])
    is_secret = any(isinstance(declared.get(name), SecretKey) for name in names)
    if key[0] == "cluster":
        # The rest of the section names objects of the cluster, which must appear in a manifest.
        if is_secret or (key[1] == "env" and len(key) == 3):
            raise loaded.document.error(
                key,
                f"would copy {names[0]} into the job's manifest; write the value out if it is no "
                "secret, or else use `env: {NAME: {secret: SECRET, key: KEY}}`",
            )
        return False
    if not is_secret and _is_number_or_choice(loaded, key):
        return False
    _check_declared(loaded, key)
    return True


def _check_declared(loaded: LoadedRecipe, key: Key) -> None:
    for name in variables_in(loaded.document.references[key]):
        if name not in loaded.recipe.cluster.env:
            raise loaded.document.error(
                key,
                f"reads {name}, which the job's pods would lack, and which is not copied in case "
                f"it is a secret; under cluster.env add `{name}: {{secret: NAME, key: KEY}}`, "
                f"or `{name}: VALUE` if it is none",
            )


def _is_number_or_choice(loaded: LoadedRecipe, key: Key) -> bool:
    """Whether the key takes no free text, so that its value can be no secret."""
    try:
        Recipe.model_validate(
            with_value(loaded.document.tree, key, loaded.document.references[key])
        )
    except ValidationError as error:
        return any(e["type"] in _NOT_TEXT or e["loc"][-1:] == ("kind",) for e in error.errors())
    return False
