"""Evaluations, diagnoses and training curves, from the `metrics` table."""

import json
import math
from collections.abc import Sequence

from worldloom.core.settings import Json
from worldloom.pipeline.recipe.stages import DIAGNOSE, EVALUATE, NOTE_MANIFEST, TRAIN
from worldloom.report.selection import grouped, spread, spread_to_last
from worldloom.storage.log import Log
from worldloom.storage.records import Manifest
from worldloom.storage.shards import read_table
from worldloom.supervision.collapse.diagnostics import HEADLINE
from worldloom.supervision.collapse.regimes import COLLAPSES, MEANINGS

_MOST_ROUNDS = 200
_MOST_NOTES = 20
_MOST_POINTS = 300  # on a training curve
_DIAGNOSED = (*HEADLINE, "retrieval_chance_level")


def gather_metrics(log: Log) -> Json:
    notes = [_rows(m) for m in log.manifests if m.stage == NOTE_MANIFEST][-_MOST_NOTES:]
    evaluated, diagnosed = (
        [*_by_round(log, stage), *(rows for rows in notes if rows and rows[0]["stage"] == stage)]
        for stage in (EVALUATE.name, DIAGNOSE.name)
    )
    in_rounds = _by_round(log, EVALUATE.name)
    return {
        "validation": [row for rows in in_rounds for row in rows if row["name"] == "success"],
        # The last round's evaluation in full, and every one from `worldloom evaluate`.
        "evaluations": [rows for rows in evaluated[max(len(in_rounds) - 1, 0) :] if rows],
        "diagnoses": _latest([row for rows in diagnosed for row in rows]),
        "regimes": {name: [text, name in COLLAPSES] for name, text in MEANINGS.items()},
        "training": _training_curves(_by_round(log, TRAIN.name)),
    }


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
