"""An export's dataset card, from whose header `datasets.load_dataset` learns the files."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from worldloom.core.settings import Json
from worldloom.core.util.trees import settings_within
from worldloom.pipeline.exports.export import Export
from worldloom.pipeline.stored.audits import audit_dataset, datasets_of, stored_audits
from worldloom.pipeline.stored.dataset_card import (
    as_yaml_block,
    describe_audits,
    describe_versions,
    shared_recipe,
)
from worldloom.storage.files import is_url
from worldloom.storage.shards import read_rows

_PART = re.compile(r"(?:data/(?P<config>[^/]+)/)?(?P<split>train|validation|test)/part-\d+\.\w+")
_FOLDERS = re.compile(r"(?:\b[a-z][\w+.-]*:/|(?<![\w.}/<]))~?/(?:[^\s/'\"]+/)+")
_MOST_FILES_NAMED = 10


def export_card(
    export: Export, format: str, licence: str | None, credits: Sequence[str], audit: bool
) -> str:
    """It names no location, neither on this machine nor in a bucket."""
    log, table = export.run.log, export.selection.table
    header: Json = {"license": (licence or "unknown").lower(), "tags": ["worldloom", "synthetic"]}
    header |= {"configs": configs} if (configs := _configs(export.destination.names)) else {}
    recipe = _without_locations(shared_recipe(log) | {"environments": _environments(export)})
    counts = ", ".join(f"{rows:,} {split}" for split, rows in export.rows.items())
    sections = {
        "Licence": licence or "Not stated. `worldloom export --licence` states one.",
        "Credits": "\n".join(f"- {line}" for line in (*credits, *_credits(export, recipe))),
        "Audit": _audit(export, audit),
        "Versions": describe_versions(log),
        "Recipe": as_yaml_block(recipe),
    }
    front = "".join(f"{key}: {json.dumps(value)}\n" for key, value in header.items())
    opening = (
        f"---\n{front}---\n\n# {recipe['name']}\n\n{counts} {table} in the `{format}` format, from "
        f"a Worldloom run with the digest `{log.digest}`. The filters were "
        f"`{json.dumps(export.selection.filters, default=int)}`."
    )
    return "\n\n".join([opening, *(f"## {key}\n\n{text}" for key, text in sections.items())]) + "\n"


def _configs(names: Sequence[str]) -> list[Json]:
    patterns: dict[str, dict[str, str]] = defaultdict(dict)
    for part in filter(None, map(_PART.fullmatch, names)):
        patterns[part["config"] or "default"][part["split"]] = re.sub(r"part-\d+", "*", part[0])
    return [
        {"config_name": name, "data_files": [{"split": s, "path": p} for s, p in paths.items()]}
        for name, paths in patterns.items()
    ]


def _environments(export: Export) -> Json:
    """Inherited ones included, with the keys that shape their data."""
    runs, environments = [export.run.log], dict[str, Json]()
    for run in runs:
        environments = shared_recipe(run)["environments"] | environments
        runs += run.sources
    return environments


def _credits(export: Export, recipe: Json) -> Iterator[str]:
    blocks = [export.run.log.blocks[id] for id in {shard.block for shard in export.shards}]
    for name in sorted({block.environment for block in blocks}):
        own = [block for block in blocks if block.environment == name]
        scenes = f"`{name}`: {sum(block.scenes for block in own):,} scenes"
        if files := sorted({block.input for block in own if block.input}):
            named = ", ".join(files[:_MOST_FILES_NAMED]) + ", …" * (len(files) > _MOST_FILES_NAMED)
            yield f"{scenes} from files, whose own licences and credits apply: {named}"
        else:
            yield f"{scenes} of the kind `{recipe['environments'][name]['kind']}`"
    models = {text for key, text in settings_within(recipe, str) if key[-1] == "model"}
    if models:
        yield f"Models, whose own terms apply to what they wrote: {', '.join(sorted(models))}"
    if export.selection.table == "samples":
        parts = (
            g for s, rows in export.shards.items() for g in read_rows(s, ["labelled_by"], rows)
        )
        labellers = Counter(name for part in parts for name in part["labelled_by"].to_pylist())
        yield "Labelled by: " + ", ".join(f"{name} ({n:,})" for name, n in labellers.most_common())


def _audit(export: Export, audit: bool) -> str:
    log, names = export.run.log, sorted({s.dataset for s in export.shards if s.dataset})
    stored, datasets = stored_audits(log), datasets_of(log)
    audits = {
        name: stored.get(name) or audit_dataset(name, datasets[name])
        for name in names
        if audit or name in stored
    }
    scope = "Of each dataset as the run holds it, before the filters.\n\n" if audits else ""
    return scope + describe_audits(audits, names)


def _without_locations(tree: Any) -> Any:
    """Of each path or URL, only the last name is kept."""
    if isinstance(tree, dict):
        return {key: _without_locations(value) for key, value in tree.items()}
    if isinstance(tree, list):
        return [*map(_without_locations, tree)]
    if not isinstance(tree, str):
        return tree
    if "\n" not in tree and (tree.startswith("/") or (is_url(tree) and " " not in tree)):
        return tree.partition("?")[0].rstrip("/").rpartition("/")[2].rpartition("@")[2]
    return _FOLDERS.sub("", tree)
