"""Pins: hashes of the code, files and variables that shape a run's data.

A recipe's own text is compared in `recipe/changes.py`, and scene files in `storage/inputs.py`.
"""

import hashlib
import secrets
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from worldloom.core.references import variables_in
from worldloom.core.settings import operational_keys
from worldloom.engines.user_code import modules_by_key
from worldloom.pipeline.recipe.loading import LoadedRecipe
from worldloom.pipeline.recipe.model import Recipe
from worldloom.pipeline.stored.pins import hash_code, recorded_pins, slow_hash
from worldloom.storage.files import Store
from worldloom.storage.log import Log
from worldloom.storage.records import Pin
from worldloom.training.files import files_below

_TRAIN_FILES = ("train", "files")


def pins_of(loaded: LoadedRecipe, recipe: Recipe, log: Log, sources: list[Log]) -> list[Pin]:
    """`recipe` includes the inherited environments. A variable keeps its salt in the run."""
    salts = {name: pin.salt for name, pin in recorded_pins(log, sources).items()}
    pins = [*_module_pins(recipe), *_file_pins(loaded), *_variable_pins(loaded, salts)]
    return sorted(pins, key=str)


def _module_pins(recipe: Recipe) -> Iterator[Pin]:
    operational, keys = operational_keys(recipe), defaultdict(list)
    files: dict[str, Path] = {}
    for key, modules in modules_by_key(recipe).items():
        if not any(key[: len(prefix)] == prefix for prefix in operational):
            files |= modules
            for name in modules:
                keys[name].append(list(key))
    for name, file in files.items():
        yield Pin(kind="module", name=name, hash=hash_code(file), keys=keys[name])


def _file_pins(loaded: LoadedRecipe) -> Iterator[Pin]:
    """One for each of the trainer's files and folders, so that a new file in a folder counts."""
    store, trainer = Store(loaded.folder), loaded.recipe.train
    for path in trainer.files_needed if trainer else ():
        digest = hashlib.sha256()
        for name in sorted(files_below(loaded.folder, [path])):
            digest.update(name.encode() + hashlib.sha256(store.read(name)).digest())
        yield Pin(kind="file", name=path, hash=digest.hexdigest(), keys=[list(_TRAIN_FILES)])


def _variable_pins(loaded: LoadedRecipe, salts: dict[str, str]) -> Iterator[Pin]:
    keys = defaultdict(list)
    for use in loaded.uses:
        for name in dict.fromkeys(variables_in(use.reference)) if use.is_pinned else ():
            keys[name].append(list(use.key))
    for name, used_by in keys.items():
        salt = salts.get(f"variable {name}") or secrets.token_hex(16)
        hash = slow_hash(loaded.values[name], salt)
        yield Pin(kind="variable", name=name, hash=hash, salt=salt, keys=used_by)
