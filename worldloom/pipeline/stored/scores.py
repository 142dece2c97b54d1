"""Scores on datasets, as manifests keep them and as the terminal and the report show them."""

import json
import logging
from collections.abc import Sequence

import pyarrow.compute as pc

from worldloom.core.settings import Json
from worldloom.pipeline.recipe.stages import NOTE_MANIFEST
from worldloom.pipeline.stored.malformed import NEARLY_ALL, shortened
from worldloom.storage.log import Log
from worldloom.storage.records import Manifest, Shard
from worldloom.storage.shards import read_shard, read_table

REPLIES = "evaluation_replies"
_BASELINES_SHOWN = 3  # for each kind of question


def with_scores(manifest: Manifest) -> Manifest:
    """The manifest with each dataset's accuracy and an unreadable reply, for `status`."""
    replies = [shard for shard in manifest.shards if shard.table == REPLIES]
    rows = read_table("metrics", manifest.shards if replies else ()).to_pylist()
    scores = []
    for dataset, metrics in by_dataset(rows).items():
        accuracy, unreadable = metrics[:2]
        scores.append(
            {
                "dataset": dataset,
                **{name: accuracy[name] for name in ("split", "policy", "round", "count")},
                "accuracy": accuracy["value"],
                **{name: accuracy[name] for name in ("low", "high")},
                "unreadable": unreadable["value"],
                "example": _first_unreadable(replies, dataset) if unreadable["value"] else None,
            }
        )
    return manifest.model_copy(update={"scores": scores})


def latest_scores(log: Log) -> list[Json]:
    """The last round's scores, and the last that `evaluate` gave each policy."""
    latest = {
        (
            score["dataset"],
            score["split"],
            manifest.stage == NOTE_MANIFEST and score["policy"],
        ): score
        for manifest in log.manifests
        for score in manifest.scores
    }
    return list(latest.values())


def by_dataset(rows: Sequence[Json]) -> dict[str, list[Json]]:
    """Each dataset's rows of one evaluation's `metrics`: `accuracy`, `unreadable`, and the rest."""
    datasets: dict[str, list[Json]] = {}
    for row in rows:
        condition = json.loads(row["condition"] or "{}")
        if dataset := condition.pop("dataset", None):
            datasets.setdefault(dataset, []).append(row | {"condition": condition})
    return datasets


def captioned(metrics: Sequence[Json]) -> tuple[list[Json], list[Json]]:
    """One dataset's accuracies, and its strongest baselines. Each row gains a `caption`."""
    accuracies = [
        row | {"caption": " ".join(f"{k} {v}" for k, v in row["condition"].items()) or "all"}
        for row in metrics
        if row["name"].startswith("accuracy")
    ]
    by_questions: dict[str, list[Json]] = {}
    for row in sorted((r for r in metrics if r["name"] == "baseline"), key=_gain, reverse=True):
        by_questions.setdefault(row["condition"]["questions"], []).append(row)
    baselines = [
        row | {"caption": row["condition"]["baseline"] + f" ({label})" * (len(by_questions) > 1)}
        for label, rows in sorted(by_questions.items())
        for row in rows[:_BASELINES_SHOWN]
    ]
    return accuracies, baselines


def unreadable_message(score: Json) -> str:
    """Some lines for a terminal, which open with a warning if nearly all replies are unreadable."""
    count = round(score["unreadable"] * score["count"])
    share = f"{count:,} of {score['count']:,} ({score['unreadable']:.1%})"
    lines = [f"Unreadable replies to '{score['dataset']}': {share}"]
    if score["unreadable"] >= NEARLY_ALL:
        lines = [
            f"WARNING: nearly all replies to '{score['dataset']}' are unreadable: {share}.",
            "  They score 0. Check `max_tokens`, or give the dataset `replies: plain`.",
        ]
    if example := score["example"]:
        lines += [f"  Example: {example['reply']!r}", f"  Unreadable because: {example['error']}"]
    return "\n".join(lines)


def warn_if_unreadable(manifest: Manifest) -> None:
    for score in manifest.scores:
        if score["unreadable"] >= NEARLY_ALL:
            logging.getLogger("worldloom").warning(unreadable_message(score))


def _gain(baseline: Json) -> float:
    return baseline["value"] - baseline["condition"]["chance"]


def _first_unreadable(shards: Sequence[Shard], dataset: str) -> Json | None:
    is_unreadable = pc.field("error").is_valid() & (pc.field("dataset") == dataset)
    for shard in shards:
        rows = read_shard(shard, ["dataset", "sample", "reply", "error"]).filter(is_unreadable)
        for row in rows.drop_columns("dataset")[:1].to_pylist():
            return row | {"reply": shortened(row["reply"])}
    return None
