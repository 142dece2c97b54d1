"""Prints evaluations and diagnoses."""

import json
import shlex
from collections.abc import Sequence

from worldloom.cli.layout import short, table
from worldloom.core.settings import Json
from worldloom.pipeline.recipe.stages import NOTE_MANIFEST
from worldloom.pipeline.stages.diagnose.stage import collapse_warnings
from worldloom.pipeline.stored.malformed import malformed_message, malformed_turns
from worldloom.pipeline.stored.scores import by_dataset, captioned, unreadable_message
from worldloom.storage.log import Log
from worldloom.supervision.collapse.diagnostics import HEADLINE

_BAR = 30  # characters, at full success


def show_evaluation(rows: Sequence[Json], run: str) -> None:
    datasets = by_dataset(rows)
    rows = [row | {"condition": json.loads(row["condition"] or "{}")} for row in rows]
    for name in dict.fromkeys(filter(None, (row["environment"] for row in rows))):
        own_rows = [row for row in rows if row["environment"] == name]
        print(f"\n{name}, {own_rows[0]['split']} split, policy {own_rows[0]['policy']}\n")
        _show_successes(own_rows)
        _show_lengths(own_rows)
        _show_effects(own_rows)
        for row in own_rows:
            if row["name"] in ("reward", "turns"):
                print(f"Mean {row['name']}: {row['value']:.2f} ({_interval(row, '.2f')})")
            elif row["name"] == "malformed_turns":
                print(f"Malformed turns: {row['value']:.1%}")
    _show_malformed(rows, run)
    for name, metrics in datasets.items():
        _show_dataset(name, metrics, run)
    print(f"\nFor plots: worldloom report {shlex.quote(short(run))}")


def _show_dataset(name: str, metrics: Sequence[Json], run: str) -> None:
    print(f"\n{name}, {metrics[0]['split']} split, policy {metrics[0]['policy']}\n")
    accuracies, baselines = captioned(metrics)
    lines = [[row["caption"], *_estimate(row), _bar(row)] for row in accuracies]
    table(["slice", "questions", "accuracy", "95% interval", ""], lines)
    lines = [[row["caption"], *_estimate(row), row["condition"]["chance"]] for row in baselines]
    table(["strongest baselines", "questions", "accuracy", "95% interval", "chance"], lines)
    # The example is in the note that this evaluation has just committed.
    scores = (score for note in reversed(Log.open(run).manifests) for score in note.scores)
    print(unreadable_message(next(score for score in scores if score["dataset"] == name)))


def _show_successes(rows: Sequence[Json]) -> None:
    successes = [row for row in rows if row["name"] in ("success", "success_under")]
    successes.sort(key=lambda row: _order(row["condition"]))
    lines = [[_condition(row["condition"]), *_estimate(row), _bar(row)] for row in successes]
    table(["condition", "episodes", "success", "95% interval", ""], lines)


def _show_lengths(rows: Sequence[Json]) -> None:
    """Under the main condition alone. The other conditions are in the `metrics` table."""
    main: Json = next((row["condition"] for row in rows if row["name"] == "success"), {})
    lines = [
        [row["condition"]["solution_length"], *_estimate(row), _bar(row)]
        for row in rows
        if row["name"] == "success_by_length" and row["condition"].items() >= main.items()
    ]
    table(["solution length", "episodes", "success", "95% interval", ""], lines)


def _show_effects(rows: Sequence[Json]) -> None:
    p_values = {str(r["condition"]): r["value"] for r in rows if r["name"] == "effect_p_value"}
    lines = [
        [" × ".join(r["condition"]["of"]), *_estimate(r), f"{p_values[str(r['condition'])]:.2g}"]
        for r in rows
        if r["name"] == "effect"
    ]
    table(["effect of", "pairs", "on success", "95% interval", "p"], lines)


def _estimate(row: Json) -> tuple[int, float, str]:
    return row["count"], row["value"], _interval(row, ".1%")


def _show_malformed(rows: Sequence[Json], run: str) -> None:
    if not any(row["name"] == "malformed_turns" and row["value"] for row in rows):
        return
    # The example is in the note that this evaluation has just committed.
    notes = (note for note in reversed(Log.open(run).manifests) if note.stage == NOTE_MANIFEST)
    for entry in next(filter(None, map(malformed_turns, notes)), []):
        print(f"\n{malformed_message(entry)}")


def show_diagnosis(rows: Sequence[Json]) -> None:
    by_field: dict[tuple[str, str], Json] = {}
    for row in rows:
        condition = json.loads(row["condition"])
        metrics = by_field.setdefault((row["environment"], condition["field"]), {})
        metrics |= {row["name"]: row} | condition
    lines = [
        [
            *key,
            metrics[HEADLINE[0]]["count"],
            *(
                f"{metrics[name]['value']:.2f} ({_interval(metrics[name], '.2f')})"
                for name in HEADLINE
            ),
            f"{metrics['retrieval_chance_level']['value']:.2f}",
            metrics["regime"],
        ]
        for key, metrics in by_field.items()
        if "regime" in metrics
    ]
    print()
    headings = ["information", "entropy", "retrieval", "chance level"]
    table(["environment", "field", "samples", *headings, "regime"], lines)
    if lines:
        print("Information and entropy are in nats per token, with 95% intervals.")
    for (name, field), metrics in by_field.items():
        if "regime" not in metrics:
            print(f"Not measured: the {field} of '{name}', which too few replies or contexts have.")
    for warning in collapse_warnings(rows):
        print(warning)


def _order(condition: Json) -> tuple[object, ...]:
    apart = ("difficulty" in condition, str(condition.get("switches", "")))
    return (*apart, condition["answers"], condition["horizon"])


def _condition(condition: Json) -> str:
    if "switches" in condition:
        return "with " + (", ".join(n for n, on in condition["switches"].items() if on) or "none")
    parts = [f"horizon {condition['horizon']}", condition.get("difficulty")]
    again = f"{condition['answers']} answers" if condition["answers"] > 1 else None
    return ", ".join(filter(None, [*parts, again]))


def _interval(row: Json, form: str) -> str:
    return f"{row['low']:{form}} to {row['high']:{form}}"


def _bar(row: Json) -> str:
    return "#" * round(row["value"] * _BAR) or " "
