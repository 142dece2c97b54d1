"""The pins that a run has recorded, and whether the code and variables here still match."""

import functools
import hashlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from worldloom.core.errors import InputError
from worldloom.core.plugins import UntrustedKindError
from worldloom.core.references import looks_like_credential, variables_in
from worldloom.core.secrets import is_secret_name
from worldloom.core.util.trees import Key, value_at
from worldloom.engines.user_code import module_file
from worldloom.pipeline.recipe.stages import GENERATE, NOT_STAGES, first_reader, spec_of
from worldloom.storage.log import Log
from worldloom.storage.records import Pin


def latest_pins(log: Log) -> list[Pin]:
    return next((m.pins for m in reversed(log.manifests) if m.recipe is not None), [])


def changed_pins(pins: Iterable[Pin], log: Log, sources: Iterable[Log]) -> list[Pin]:
    """The pins that differ from the run's, after they have shaped committed data.

    A run that an earlier release wrote has no pins, so nothing in it counts as changed.
    """
    recorded = recorded_pins(log, sources)
    done = {spec_of(m.stage) for m in log.manifests if m.stage not in NOT_STAGES}
    done |= {GENERATE} if sources else set()
    return [
        pin
        for pin in pins
        if (old := recorded.get(str(pin)))
        and old.hash != pin.hash
        and any(first_reader(tuple(key)) in done for key in old.keys)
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
        if slow_hash(value, pin.salt) != pin.hash:
            raise InputError(f"{where}, which differs from the value that {log.url} used")
    return True


def changed_modules(log: Log) -> Iterator[str]:
    """Why a replay may have failed: the plug-in code here is not what made all of the run."""
    for pin in recorded_pins(log, log.sources).values():
        file = module_file(pin.name) if pin.kind == "module" else None
        if file and hash_code(file) != pin.hash:
            yield f"{file} has changed since the run used it"
    for name in dict.fromkeys(name for m in log.manifests for name in m.changed_pins):
        yield f"the {name} changed during the run, so earlier rows were made with another one"


def recorded_pins(log: Log, sources: Iterable[Log]) -> dict[str, Pin]:
    """The newest pin of each name. Of a source's, only those of its environments matter."""
    pins = {
        name: pin
        for source in sources
        for name, pin in recorded_pins(source, source.sources).items()
        if any(map(_shapes_scenes, map(tuple, pin.keys)))
    }
    return pins | {str(pin): pin for manifest in log.manifests for pin in manifest.pins}


def _shapes_scenes(key: Key) -> bool:
    return key[:1] == ("environments",) and first_reader(key) is GENERATE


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


def hash_code(file: Path) -> str:
    """A checkout on another system may have other line ends."""
    return hashlib.sha256(file.read_bytes().replace(b"\r\n", b"\n")).hexdigest()


@functools.lru_cache(256)
def slow_hash(value: str, salt: str) -> str:
    data = value.encode(errors="surrogateescape")
    return hashlib.scrypt(data, salt=salt.encode(), n=2**14, r=8, p=1, dklen=32).hex()
