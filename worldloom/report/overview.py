"""A run's totals, drop reasons and curves, from its manifests alone."""

import json
from collections import Counter
from collections.abc import Iterator

from worldloom.core.secrets import without_url_credentials
from worldloom.core.settings import Json
from worldloom.pipeline.recipe.stages import DISTILL
from worldloom.pipeline.stored.status import describe_run
from worldloom.report.budget import clipped
from worldloom.report.selection import Focus, spread_to_last
from worldloom.storage.log import Log
from worldloom.storage.records import Manifest
from worldloom.storage.tables import DATASET_TABLES

_MOST_ROUNDS = 400
_STATUS_KEYS = ("name", "url", "complete", "digest", "activity", "planned_rounds", "from", "stop")
_SHORTFALLS = {
    "scenes": "the generator has no more distinct scenes",
    "instances": "the scenes have no more valid starts and goals",
    "samples": "the graphs hold no more distinct ones",
}
_LOST_ON_IMPORT = {
    "not_replayed": "logged turns",
    "skipped": "logged episodes",
    "images": "logged images",
}


def describe_overview(log: Log, focus: Focus) -> Json:
    status = describe_run(log)
    counts: Counter[str] = Counter()
    for manifest in _history(log):
        if focus.round in (None, manifest.round):
            counts.update(manifest.counts)
    totals = {name: table["rows"] for name, table in status["tables"].items()}
    for table in ("episodes", "steps", "frames", "samples", "faults"):
        totals[table] = sum(shard.rows for shard in Focus(focus.round).shards(log, table))
    for kind, table in (("episodes", "evaluation_episodes"), ("samples", "trajectories")):
        totals[f"other_{kind}"] = sum(shard.rows for shard in Focus(focus.round).shards(log, table))
    rounds = spread_to_last(status["rounds"], _MOST_ROUNDS)
    recipe = json.dumps(log.recipe, indent=2, ensure_ascii=False)
    return {
        "title": status["name"] or "run",
        "run": {key: status[key] for key in _STATUS_KEYS},
        "focus": {key: getattr(focus, key) for key in ("round", "episode", "sample", "scene")},
        "totals": totals | {"rounds": len(status["rounds"])},
        "rounds": rounds,
        "stop_reasons": _below(counts, "stop_reason"),
        "datasets": _datasets(log, focus),
        "dropped": [
            {"what": what, "why": why, "count": count} for what, why, count in _dropped(counts)
        ],
        "changed_keys": sorted({key for change in status["changes"] for key in change["keys"]}),
        "recipe": clipped(without_url_credentials(recipe), 50_000),
    }


def _history(log: Log) -> list[Manifest]:
    """A run's manifests, and those of its sources whose work it holds, each once."""

    def inherited(log: Log) -> Iterator[tuple[str, Manifest]]:
        for source in log.sources:
            yield from inherited(source)
            yield from zip(source.checksums, source.manifests, strict=True)

    return [m for m in dict(inherited(log)).values() if m.stage != DISTILL.name] + log.manifests


def _below(counts: Counter[str], folder: str) -> dict[str, int]:
    """The counts in a folder, largest first, with zeros left out."""
    start = f"{folder}/"
    entries = [(key, n) for key, n in counts.most_common() if n and key.startswith(start)]
    return {key.removeprefix(start): int(n) for key, n in entries}


def _dropped(counts: Counter[str]) -> Iterator[tuple[str, str, int]]:
    for flaw, count in _below(counts, "pictures").items():
        if flaw != "usable":
            yield "images", f"unusable in samples: {flaw}", count
    for key, count in _below(counts, "short").items():
        what, _, where = key.partition("/")
        cause = _SHORTFALLS.get(what, "fewer were made than asked for")
        yield what, f"missing from {where}: {cause}", count
    for key, count in _below(counts, "skipped").items():
        where, _, reason = key.partition("/")
        yield "files or items", f"skipped in {where}: {reason}", count
    if aside := int(counts["set_aside/episodes"]):
        yield "episodes", "set aside with a work item that kept failing", aside
    for reason in ("fault", "timeout"):
        if count := int(counts[f"stop_reason/{reason}"]):
            yield "rewards", f"the episode ended in a {reason}", count
    for folder, what in _LOST_ON_IMPORT.items():
        for reason, count in _below(counts, f"import/{folder}").items():
            yield what, reason, count


def _datasets(log: Log, focus: Focus) -> list[Json]:
    splits: dict[str | None, Counter[str]] = {}
    for table in DATASET_TABLES:
        for shard in Focus(focus.round).shards(log, table):
            splits.setdefault(shard.dataset, Counter())[shard.split] += shard.rows
    return [{"name": name, "splits": dict(rows)} for name, rows in splits.items()]
