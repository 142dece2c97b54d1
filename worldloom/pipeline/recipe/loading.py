"""From a file and the command line to a checked recipe, or to one message about what is wrong."""

import copy
import functools
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from pydantic import ValidationError

from worldloom.core.errors import InputError, suggest
from worldloom.core.references import REFERENCE, variables_in
from worldloom.core.secrets import (
    Secret,
    as_references,
    register,
    url_credentials,
    without_url_credentials,
)
from worldloom.core.settings import Json, explain
from worldloom.core.util.numbers import validate
from worldloom.core.util.quoting import fill_script
from worldloom.core.util.text import decode_text
from worldloom.core.util.trees import settings_within, value_at, with_value
from worldloom.pipeline.recipe.bundled import bundled_recipes
from worldloom.pipeline.recipe.cluster import SecretKey
from worldloom.pipeline.recipe.document import MOST_BYTES, Document
from worldloom.pipeline.recipe.model import Recipe
from worldloom.pipeline.recipe.variables import SHELL_KEY, Use, is_secret_key, uses_of
from worldloom.storage.files import Store, absolute, is_url
from worldloom.storage.log import HEAD
from worldloom.training import TRAINERS
from worldloom.training.command import Command


@dataclass(frozen=True)
class LoadedRecipe:
    """A valid recipe, with absolute locations, and the document that it was written in."""

    recipe: Recipe
    document: Document
    folder: str = ""
    """Where its relative paths start, and its plug-ins may lie."""
    values: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Those of the variables that it reads, as they were when it was loaded."""
    uses: Sequence[Use] = field(default=(), repr=False)
    """The keys that read variables."""

    @functools.cached_property
    def stored(self) -> Json:
        """The recipe as a run keeps it: defaults filled in, and nothing that may be a secret."""
        stored = self.recipe.model_dump(mode="json", by_alias=True)
        for use in self.uses:
            if not use.is_hidden:
                continue
            if value_at(stored, use.key) is not None:
                stored = with_value(stored, use.key, use.reference)
            else:  # a shorthand or a plug-in's validator has moved the value
                above = use.key[:-1]
                while value_at(stored, above) is None:
                    above = above[:-1]
                stored = with_value(stored, above, as_references(value_at(stored, above)))
        return _without_passwords(stored)

    def comparable(self, earlier: Json) -> Json:
        """A stored recipe, in this one's form wherever both say the same in different forms.

        One may hold a reference where the other holds the variable's value.
        """
        for use in self.uses:
            old, new = value_at(earlier, use.key), value_at(self.stored, use.key)
            if new is not None and old in (use.reference, value_at(self.document.tree, use.key)):
                earlier = with_value(earlier, use.key, new)
        return _without_passwords(earlier)

    def portable(self) -> "LoadedRecipe":
        """For sending to another process: it holds no variable but those that the recipe reads."""
        document = copy.copy(self.document)
        document.variables = {**self.values, **self.secrets}
        return replace(self, document=document)

    @property
    def secrets(self) -> dict[str, str]:
        """By their variables' names: the texts that a stored log may not show."""
        env, variables = self.recipe.cluster.env, self.document.variables
        names = [name for name, value in env.items() if isinstance(value, SecretKey)]
        hidden = {secret.name: secret.value for use in self.uses for secret in use.secrets}
        return {name: variables[name] for name in names if name in variables} | hidden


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
    return load_document(document, folder)


def load_document(document: Document, folder: str) -> LoadedRecipe:
    """Check a recipe that has been read. `folder` is where its relative paths start."""
    document.tree.setdefault("name", PurePosixPath(document.name).stem)
    _resolve_paths(document, folder)
    # Plug-ins may lie beside the recipe or where the command runs. Workers inherit this path.
    sys.path += [f for f in {folder: 0, absolute(""): 0} if not is_url(f) and f not in sys.path]
    _quote_command(document)
    try:
        recipe = validate(Recipe, document.tree, document.texts)
    except ValidationError as error:
        first = error.errors()[0]
        key = tuple(str(part) for part in first["loc"] if part != "[key]")
        raise document.error(key, explain(first)) from error
    _check_secrets(recipe, document)
    recipe = recipe.model_copy(update={"output": absolute(recipe.output or f"runs/{recipe.name}")})
    names = (name for text in document.references.values() for name in variables_in(text))
    values = {name: document.variables[name] for name in names}
    loaded = LoadedRecipe(recipe, document, folder, values, uses_of(recipe, document))
    register(secret for use in loaded.uses for secret in use.secrets)
    register(Secret(name, value) for name, value in loaded.secrets.items())
    for _, text in settings_within(document.tree, str):
        register(Secret("", part, is_credential=True) for part in url_credentials(text))
    return loaded


def _quote_command(document: Document) -> None:
    """A variable's value is a word of the shell command, unless it is the whole command."""
    script = document.references.get(SHELL_KEY)
    if script is None or REFERENCE.fullmatch(script.strip()):
        return
    kind = str(document.tree["train"].get("kind"))
    try:
        if not issubclass(TRAINERS.find(kind if ":" in kind else kind.lower()), Command):
            return
    except InputError:
        return  # validation says what is wrong with the kind
    with document.blaming(SHELL_KEY):
        quoted = fill_script(script, REFERENCE, lambda match: document.variables[match[1]])
    document.tree["train"]["run"] = quoted


def _check_secrets(recipe: Recipe, document: Document) -> None:
    for key, value in settings_within(document.tree, str | int | float):  # type: ignore[arg-type]
        if value != "" and key not in document.references and is_secret_key(recipe, key):
            remedy = "put it in an environment variable, and write ${env:NAME} here"
            raise document.error(key, f"is a secret, and recipes are stored and shared; {remedy}")
        is_input = key[0] == "from" or key[2:] in (("scenes", "path"), ("instances", "path"))
        if is_input and url_credentials(str(value)):
            raise document.error(
                key,
                "holds a password or key, and a run stores where its inputs lie; give credentials "
                "in fsspec's settings, such as FSSPEC_FTP_PASSWORD, or download the files first",
            )


def _without_passwords(tree: Json) -> Json:
    for key, text in list(settings_within(tree, str)):
        if url_credentials(text):
            tree = with_value(tree, key, without_url_credentials(text))
    return tree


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
            runs = (p for p in places if len(set(places)) > 1 and _holds_a_run(p))
            tree["from"][number] = next(runs, places[0])
    environments = tree.get("environments")
    for name, section in environments.items() if isinstance(environments, dict) else ():
        for key in ("scenes", "instances") if isinstance(section, dict) else ():
            source = section.get(key)
            if isinstance(source, dict) and isinstance(source.get("path"), str):
                typed = document.was_set(("environments", name, key, "path"))
                source["path"] = absolute(source["path"], None if typed else folder)
            if isinstance(source, dict) and source.get("labels", "names") != "names":
                _read_labels(document, ("environments", name, key, "labels"), source, folder)
    _resolve_models(document, folder)


def _read_labels(document: Document, key: tuple[str, ...], source: Json, folder: str) -> None:
    """The recipe holds the file's content, so that a run pins it and workers need no file."""
    if isinstance(path := source["labels"], str):
        url = absolute(path, None if document.was_set(key) else folder)
        with document.blaming(key):
            store, name = Store.around(url)
            if store.is_folder(name) or (data := store.read_if_present(name)) is None:
                raise InputError(f"there is no file {url}; give a YAML or JSON file, or `names`")
            source["labels"] = Document(decode_text(data, url), url, document.variables).tree or {}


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
