"""Evaluations, diagnoses and training curves, from the `metrics` table."""

import json
import math
from collections.abc import Iterator, Sequence

import pyarrow.compute as pc

from worldloom.core.settings import Json
from worldloom.pipeline.recipe.stages import DIAGNOSE, EVALUATE, NOTE_MANIFEST, TRAIN
from worldloom.pipeline.stored.malformed import shortened
from worldloom.pipeline.stored.scores import REPLIES, by_dataset, captioned
from worldloom.report.selection import grouped, spread, spread_to_last
from worldloom.storage.log import Log
from worldloom.storage.records import Manifest, Shard
from worldloom.storage.shards import read_shard, read_table
from worldloom.supervision.collapse.diagnostics import HEADLINE
from worldloom.supervision.collapse.regimes import COLLAPSES, MEANINGS

_MOST_ROUNDS = 200
_MOST_NOTES = 20
_MOST_POINTS = 300  # on a training curve
_MOST_REPLIES, _MOST_REPLY_SHARDS = 5, 200  # the replies are those of one dataset and outcome
_DIAGNOSED = (*HEADLINE, "retrieval_chance_level")


def gather_metrics(log: Log) -> Json:
    note_manifests = [m for m in log.manifests if m.stage == NOTE_MANIFEST][-_MOST_NOTES:]
    notes = [*map(_rows, note_manifests)]
    evaluated, diagnosed = (
        [*_by_round(log, stage), *(rows for rows in notes if rows and rows[0]["stage"] == stage)]
        for stage in (EVALUATE.name, DIAGNOSE.name)
    )
    in_rounds = _by_round(log, EVALUATE.name)
    last_round = [m for m in log.manifests if m.stage == EVALUATE.name][-1:]
    return {
        "validation": [row for rows in in_rounds for row in rows if row["name"] == "success"],
        # The last round's evaluation in full, and every one from `worldloom evaluate`.
        "evaluations": [
            rows
            for rows in evaluated[max(len(in_rounds) - 1, 0) :]
            if any(map(_is_of_episodes, rows))
        ],
        "accuracy": [row for rows in in_rounds for row in rows if row["name"] == "accuracy"],
        "scores": [
            score for manifest in (*last_round, *note_manifests) for score in _scores(manifest)
        ],
        "diagnoses": _latest([row for rows in diagnosed for row in rows]),
        "regimes": {name: [text, name in COLLAPSES] for name, text in MEANINGS.items()},
        "training": _training_curves(_by_round(log, TRAIN.name)),
    }


def _is_of_episodes(row: Json) -> bool:
    return "dataset" not in row["condition"]


def _scores(manifest: Manifest) -> Iterator[Json]:
    """An evaluation's tables for each dataset, with some replies of each outcome."""
    if not manifest.scores:
        return
    datasets = by_dataset(read_table("metrics", manifest.shards).to_pylist())
    shards = [shard for shard in manifest.shards if shard.table == REPLIES]
    for score in manifest.scores:
        accuracies, baselines = captioned(datasets[score["dataset"]])
        replies = _some_replies(shards, score["dataset"])
        yield score | {"accuracies": accuracies, "baselines": baselines, "replies": replies}


def _some_replies(shards: Sequence[Shard], dataset: str) -> list[Json]:
    by_outcome: dict[str, list[Json]] = {"right": [], "wrong": [], "unreadable": []}
    columns = ["dataset", "sample", "turn", "reply", "label", "score", "error"]
    for shard in spread(shards, _MOST_REPLY_SHARDS):
        for row in read_shard(shard, columns).filter(pc.field("dataset") == dataset).to_pylist():
            outcome = "unreadable" if row["error"] else "right" if row["score"] == 1 else "wrong"
            texts = {name: shortened(row[name]) for name in ("reply", "label")}
            by_outcome[outcome].append(row | texts | {"outcome": outcome})
    return [row for rows in by_outcome.values() for row in spread(rows, _MOST_REPLIES)]


def _by_round(log: Log, stage: str) -> list[list[Json]]:
    manifests = [manifest for manifest in log.manifests if manifest.stage == stage]
    return [*map(_rows, spread_to_last(manifests, _MOST_ROUNDS))]


def _rows(manifest: Manifest) -> list[Json]:
    rows = read_table("metrics", manifest.shards).to_pylist()
    finite = (row for row in rows if math.isfinite(row["value"]))
    return [row | {"condition": json.loads(row["condition"] or "{}")} for row in finite]


def _latest(rows: Sequence[Json]) -> list[Json]:
    """If a round was diagnosed twice, keep the later rows."""
    latest = {
        (row["round"], row["environment"], row["condition"]["field"], row["name"]): row
        for row in rows
        if row["name"] in _DIAGNOSED
    }
    return [latest[key] for key in sorted(latest)]


def _training_curves(rounds: Sequence[Sequence[Json]]) -> dict[str, list[Json]]:
    """The x axis counts optimiser updates, cumulatively over the rounds."""
    points, before = list[Json](), 0
    for rows in rounds:
        points += [
            {"name": r["name"], "x": before + (r["step"] or 0), "y": r["value"]} for r in rows
        ]
        before += max((row["step"] or 0 for row in rows), default=0)
    curves = grouped(points, lambda point: point["name"])
    return {curve[0]["name"]: spread(curve, _MOST_POINTS) for curve in curves}
