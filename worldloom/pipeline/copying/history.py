"""A copy's manifests: the history of its run, and then one that lists all of its files."""

import hashlib
import time
from collections.abc import Mapping, Sequence

from worldloom.core.errors import InputError
from worldloom.core.settings import Json
from worldloom.pipeline.recipe.stages import RECIPE_MANIFEST
from worldloom.pipeline.stored.joining import differing_world_key
from worldloom.pipeline.stored.pins import recorded_pins
from worldloom.render.backends import GL_COUNTS
from worldloom.storage.files import Store
from worldloom.storage.log import HEAD, PACKED_MANIFESTS, Log
from worldloom.storage.records import COPY_FORMAT_VERSION, Checkpoint, Counts, Head, Manifest

_AMOUNTS = ("samples", "per_scene", "episodes", "every", "environments")  # which change no row
_FILES: Json = {"shards": [], "retired": [], "blocks": [], "inputs": [], "sources": []}


def joined_recipe(runs: Sequence[Log]) -> Manifest:
    """The first run's recipe, with the environments and datasets of all, and with no `from`."""
    environments: dict[str, Json] = {}
    datasets: dict[str, Json] = {}
    for run in runs:
        for name, keys in run.environments().items():
            if key := differing_world_key(environments.setdefault(name, keys), keys):
                raise InputError(
                    f"the runs cannot be merged: `{key}` of their environment '{name}' differs, so "
                    "their graphs would not fit"
                )
        for keys in (d for m in run.manifests if m.recipe for d in m.recipe["datasets"]):
            first = datasets.setdefault(keys["name"], keys)
            changed = [k for k in first if k not in _AMOUNTS and keys.get(k, first[k]) != first[k]]
            if changed and len(runs) > 1:
                raise InputError(
                    f"the runs cannot be merged: `{changed[0]}` of their dataset '{keys['name']}' "
                    "differs; a Loader can mix them as they are"
                )
    recipe = runs[0].recipe | {"from": [], "environments": environments}
    latest = [next(m for m in reversed(run.manifests) if m.recipe) for run in runs]
    pins = {name: pin for run in runs for name, pin in recorded_pins(run, run.sources).items()}
    owners = [manifest for run in runs for manifest in _recipes_of(run)]
    return Manifest(
        stage=RECIPE_MANIFEST,
        recipe=recipe | ({"datasets": [*datasets.values()]} if len(runs) > 1 else {}),
        operational_keys=sorted(map(list, {tuple(k) for m in owners for k in m.operational_keys})),
        pins=[*pins.values()],
        versions=latest[0].versions,
    )


def _recipes_of(run: Log) -> list[Manifest]:
    inherited = [manifest for source in run.sources for manifest in _recipes_of(source)]
    return [manifest for manifest in run.manifests if manifest.recipe] + inherited


def history_of(run: Log, checkpoints: Mapping[str, Checkpoint]) -> list[Manifest]:
    """Its recipes, counts, metrics and decisions, with none of its files."""
    return [
        manifest.model_copy(
            update=_FILES
            | {"totals": {}, "checkpoint": checkpoints.get(_version(manifest))}
            | ({"recipe": manifest.recipe | {"from": []}} if manifest.recipe else {})
        )
        for manifest in run.manifests
    ]


def _version(manifest: Manifest) -> str:
    return manifest.checkpoint.version if manifest.checkpoint else ""


def renderer_counts(run: Log) -> Counts:
    """Zeros that tell `verify` that OpenGL rendered some frames, here or in a source."""
    counts = {name: 0.0 for m in run.manifests for name in m.counts if name.startswith(GL_COUNTS)}
    return counts | {name: 0.0 for source in run.sources for name in renderer_counts(source)}


def publish(store: Store, manifests: Sequence[Manifest]) -> Log:
    """The head comes last, so that there is no run to read before all of it is there."""
    lines, checksum = [], ""
    for manifest in manifests:
        stamped = {"previous": checksum, "time": manifest.time or time.time()}
        lines.append(manifest.model_copy(update=stamped).model_dump_json(exclude_defaults=True))
        checksum = hashlib.sha256(lines[-1].encode()).hexdigest()
    store.put(PACKED_MANIFESTS, "".join(f"{line}\n" for line in lines).encode())
    head = Head(format_version=COPY_FORMAT_VERSION, packed=len(lines))
    store.put(HEAD, head.model_dump_json().encode())
    log = Log.open(store.url)
    log.announce("copied")
    return log
