"""From a file and the command line to a checked recipe, or to one message about what is wrong."""

import copy
import functools
import json
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic import SecretStr, ValidationError

from worldloom.core.errors import InputError, suggest
from worldloom.core.settings import Json, explain
from worldloom.core.text import decode_text
from worldloom.core.trees import settings_within
from worldloom.pipeline.kubernetes.settings import SecretKey
from worldloom.pipeline.recipe.bundled import bundled_recipes
from worldloom.pipeline.recipe.document import MOST_BYTES, Document, Key, variables_in
from worldloom.pipeline.recipe.model import Recipe
from worldloom.storage.files import Store, absolute, is_url
from worldloom.storage.log import HEAD


@dataclass(frozen=True)
class LoadedRecipe:
    """A valid recipe, with absolute locations, and the document that it was written in."""

    recipe: Recipe
    document: Document
    folder: str = ""
    """Where its relative paths start, and its plug-ins may lie."""

    @functools.cached_property
    def stored(self) -> Json:
        """The recipe as a run keeps it: defaults filled in, and no text from the environment.

        A variable that gave a number or a choice is no secret, and replay needs its value.
        """
        stored = self.recipe.model_dump(mode="json", by_alias=True)
        for key, reference in self.document.references.items():
            with suppress(ValidationError, LookupError, TypeError):
                hidden = with_value(stored, key, reference)
                Recipe.model_validate(hidden)
                stored = stored if key[0] == "from" else hidden
        return stored

    @property
    def secrets(self) -> dict[str, str]:
        """By their variables' names: the texts that a stored log may not show."""
        env, known = self.recipe.cluster.env, self.document.variables
        names = [name for name, value in env.items() if isinstance(value, SecretKey)]
        names += variables_in(json.dumps(self.stored, ensure_ascii=False))
        return {name: known[name] for name in names if name in known}


def load_recipe(
    location: str | os.PathLike[str],
    *,
    output: str | os.PathLike[str] | None = None,
    engine: str | None = None,
    workers: int | None = None,
    overrides: Sequence[str] = (),
    flags: Mapping[str, str] = {},
    variables: Mapping[str, str] = os.environ,
) -> LoadedRecipe:
    """Read a file, a URL or a bundled recipe. `overrides` are of the form `a.b=VALUE`.

    So are the values of `flags`, each under the name of the flag to blame for a mistake in it.
    """
    document, folder = read_document(os.fspath(location), overrides, variables)
    for flag, assignment in flags.items():
        document.set_from_text(assignment, flag)
    if output is not None:
        document.set(("output",), os.fspath(output), "--output")
    _override_engine(document, engine, workers)
    document.tree.setdefault("name", PurePosixPath(document.name).stem)
    _resolve_paths(document, folder)
    # Plug-ins may lie beside the recipe or where the command runs. Workers inherit this path.
    sys.path += [f for f in {folder: 0, absolute(""): 0} if not is_url(f) and f not in sys.path]
    try:
        recipe = Recipe.model_validate(document.tree)
    except ValidationError as error:
        first = error.errors()[0]
        key = tuple(str(part) for part in first["loc"] if part != "[key]")
        raise document.error(key, explain(first)) from error
    for key, _ in settings_within(recipe, SecretStr):
        if key not in document.references:
            remedy = "put it in an environment variable, and write ${env:NAME} here"
            raise document.error(key, f"is a secret, and recipes are stored and shared; {remedy}")
    output = absolute(recipe.output or f"runs/{recipe.name}")
    return LoadedRecipe(recipe.model_copy(update={"output": output}), document, folder)


def read_document(
    location: str, overrides: Sequence[str], variables: Mapping[str, str]
) -> tuple[Document, str]:
    """The document, and the folder that its relative paths start from."""
    store, name = Store.around(location)
    folder, bundled = store.url, bundled_recipes()
    if location in bundled and not Path(location).is_file():
        data, folder = bundled[location].read_bytes(), absolute("")
    elif store.is_folder(name):
        raise InputError(f"{location} is a folder; give a recipe file or a bundled recipe's name")
    else:
        try:
            if store.size(name) > MOST_BYTES:
                raise InputError(
                    f"{location} is over the limit of {MOST_BYTES:,} bytes for a recipe"
                )
            data = store.read(name)
        except FileNotFoundError:
            hint = suggest(location, bundled)
            raise InputError(f"{location} is neither a file nor a bundled recipe; {hint}") from None
    document = Document(decode_text(data, location), location, variables)
    if not isinstance(document.tree, dict):
        raise InputError(f"{location}: a recipe is a mapping of keys; `worldloom init` writes one")
    for assignment in overrides:
        document.set_from_text(assignment)
    return document, folder


def _override_engine(document: Document, kind: str | None, workers: int | None) -> None:
    section = document.tree.get("engine") or "local"
    section = {"kind": section} if isinstance(section, str) else section
    if not isinstance(section, dict) or (kind is None and workers is None):
        return
    if kind is not None and kind.lower() != str(section.get("kind")).lower():
        shared = {key: section[key] for key in ("workers", "attempts") if key in section}
        document.set(("engine",), {"kind": kind, **shared}, "--engine")
    else:
        document.tree["engine"] = section
    if workers is not None:
        document.set(("engine", "workers"), workers, "--workers")


def _resolve_paths(document: Document, folder: str) -> None:
    """Values of the wrong type are left for validation to name."""
    tree = document.tree
    if isinstance(tree.get("from"), str):
        tree["from"] = [tree["from"]]
    for number, run in enumerate(tree["from"] if isinstance(tree.get("from"), list) else []):
        if isinstance(run, str):
            # Outputs are relative to where the command runs, so a run may be named either way.
            places = [absolute(run, folder), absolute(run)]
            held = (p for p in places if len(set(places)) > 1 and _holds_a_run(p))
            tree["from"][number] = next(held, places[0])
    environments = tree.get("environments")
    for name, section in environments.items() if isinstance(environments, dict) else ():
        for key in ("scenes", "instances") if isinstance(section, dict) else ():
            source = section.get(key)
            if isinstance(source, dict) and isinstance(source.get("path"), str):
                typed = document.was_set(("environments", name, key, "path"))
                source["path"] = absolute(source["path"], None if typed else folder)
    _resolve_models(document, folder)


def _resolve_models(document: Document, folder: str) -> None:
    """Only ./ or ../ tells a model's folder from its name on the Hub."""
    for key, section in settings_within(document.tree, dict):
        model = section.get("model")
        is_path = isinstance(model, str) and model.startswith(("./", "../"))
        if is_path and not section.get("endpoints"):
            typed = document.was_set((*key, "model"))
            section["model"] = absolute(section["model"], None if typed else folder)


def _holds_a_run(url: str) -> bool:
    return Store(url).read_if_present(HEAD) is not None


def with_value(tree: Any, key: Key, value: Any) -> Any:
    """A copy of a tree, with another value at one key."""
    if not key:
        return value
    changed, slot = copy.copy(tree), int(key[0]) if isinstance(tree, list) else key[0]
    changed[slot] = with_value(tree[slot], key[1:], value)
    return changed
