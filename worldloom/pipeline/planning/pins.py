"""Pins: hashes of the code, files and variables that shape a run's data.

A recipe's own text is compared in `recipe/changes.py`, and scene files in `storage/inputs.py`.
"""

import functools
import hashlib
import os
import secrets
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from worldloom.core.errors import InputError
from worldloom.core.plugins import UntrustedKindError
from worldloom.core.references import looks_like_credential, variables_in
from worldloom.core.secrets import is_secret_name
from worldloom.core.settings import operational_keys
from worldloom.core.util.trees import Key, value_at
from worldloom.engines.user_code import module_file, modules_by_key
from worldloom.pipeline.recipe.changes import stage_that_reads
from worldloom.pipeline.recipe.loading import LoadedRecipe
from worldloom.pipeline.recipe.model import Recipe
from worldloom.storage.files import Store
from worldloom.storage.log import Log
from worldloom.storage.records import Pin
from worldloom.training.files import files_below

if TYPE_CHECKING:
    from worldloom.pipeline.planning.plan import Plan

_TRAIN_FILES = ("train", "files")


def pins_of(plan: "Plan") -> list[Pin]:
    """The recipe's pins as of now. A variable keeps the salt that the run has for it."""
    salts = {name: pin.salt for name, pin in _recorded(plan.log, plan.sources).items()}
    recipe = plan.recipe.model_copy(update={"environments": plan.environments})  # inherited too
    pins = [*_module_pins(recipe), *_file_pins(plan.loaded), *_variable_pins(plan.loaded, salts)]
    return sorted(pins, key=str)


def latest_pins(log: Log) -> list[Pin]:
    return next((m.pins for m in reversed(log.manifests) if m.recipe is not None), [])


def changed_pins(pins: Iterable[Pin], log: Log, sources: Iterable[Log]) -> list[Pin]:
    """The pins that differ from the run's, after they have shaped committed data.

    A run that an earlier release wrote has no pins, so nothing in it counts as changed.
    """
    recorded, done = _recorded(log, sources), {manifest.stage for manifest in log.manifests}
    done |= {"generate"} if sources else set()
    return [
        pin
        for pin in pins
        if (old := recorded.get(str(pin)))
        and old.hash != pin.hash
        and any(stage_that_reads(tuple(key)) in done for key in old.keys)
    ]


def last_change(log: Log) -> list[str]:
    """The checksum of the last manifest that changed a pin, if any has."""
    hashes: dict[str, str] = {}
    last = []
    for manifest, checksum in zip(log.manifests, log.checksums, strict=True):
        for pin in manifest.pins:
            if hashes.setdefault(str(pin), pin.hash) != pin.hash:
                hashes[str(pin)], last = pin.hash, [checksum]
    return last


def check_variables(log: Log, environment: str | None = None, *, trusted: bool) -> bool:
    """Raise unless one environment, or all environments and datasets, can be rebuilt here.

    They may need values that the run does not store. Only a trusted run has variables read.
    """
    for pin, key in _needed_variables(log, environment):
        where = f"`{'.'.join(key)}` reads the variable {pin.name}"
        if not trusted:
            raise UntrustedKindError(where)
        value = os.environ.get(pin.name)
        if value is None and (is_secret_name(pin.name) or is_secret_name(key[-1])):
            continue  # a replay may need no token
        if value is not None and looks_like_credential(key[-1], pin.name, value):
            continue  # a reader may have another token
        if value is None:
            raise InputError(f"{where}, which is not set; give it the value that {log.url} used")
        if _slow_hash(value, pin.salt) != pin.hash:
            raise InputError(f"{where}, which differs from the value that {log.url} used")
    return True


def changed_modules(log: Log) -> Iterator[str]:
    """Why a replay may have failed: the plug-in code here is not what made all of the run."""
    for pin in _recorded(log, log.sources).values():
        file = module_file(pin.name) if pin.kind == "module" else None
        if file and _hash_code(file) != pin.hash:
            yield f"{file} has changed since the run used it"
    for name in dict.fromkeys(name for m in log.manifests for name in m.changed_pins):
        yield f"the {name} changed during the run, so earlier rows were made with another one"


def _recorded(log: Log, sources: Iterable[Log]) -> dict[str, Pin]:
    """The newest pin of each name. Of a source's, only those of its environments matter."""
    pins = {
        name: pin
        for source in sources
        for name, pin in _recorded(source, source.sources).items()
        if any(map(_shapes_scenes, map(tuple, pin.keys)))
    }
    return pins | {str(pin): pin for manifest in log.manifests for pin in manifest.pins}


def _shapes_scenes(key: Key) -> bool:
    return key[:1] == ("environments",) and stage_that_reads(key) == "generate"


def _needed_variables(log: Log, environment: str | None) -> Iterator[tuple[Pin, Key]]:
    for pin in latest_pins(log):
        for key in map(tuple, pin.keys):
            if _shapes_scenes(key):
                is_needed = environment is None or key[1:2] == (environment,)
            else:
                is_needed = environment is None and key[:1] == ("datasets",)
            hidden = variables_in(str(value_at(log.recipe, key)))
            if is_needed and pin.kind == "variable" and pin.name in hidden:
                yield pin, key
    own = log.recipe.get("environments", {})
    for source in log.sources:
        for name in source.environments():
            if name not in own and environment in (None, name):
                yield from _needed_variables(source, name)


def _module_pins(recipe: Recipe) -> Iterator[Pin]:
    operational, keys = operational_keys(recipe), defaultdict(list)
    files: dict[str, Path] = {}
    for key, modules in modules_by_key(recipe).items():
        if not any(key[: len(above)] == above for above in operational):
            files |= modules
            for name in modules:
                keys[name].append(list(key))
    for name, file in files.items():
        yield Pin(kind="module", name=name, hash=_hash_code(file), keys=keys[name])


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
        hash = _slow_hash(loaded.values[name], salt)
        yield Pin(kind="variable", name=name, hash=hash, salt=salt, keys=used_by)


def _hash_code(file: Path) -> str:
    """A checkout on another system may have other line ends."""
    return hashlib.sha256(file.read_bytes().replace(b"\r\n", b"\n")).hexdigest()


@functools.lru_cache(256)
def _slow_hash(value: str, salt: str) -> str:
    data = value.encode(errors="surrogateescape")
    return hashlib.scrypt(data, salt=salt.encode(), n=2**14, r=8, p=1, dklen=32).hex()
