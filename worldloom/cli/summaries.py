"""Plans, runs and findings, set out for people."""

import shlex
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from worldloom.core.settings import Json
from worldloom.storage.files import Store

if TYPE_CHECKING:
    from worldloom.pipeline.verify.findings import Findings

_SHORTFALL_CAUSES = {
    "scenes": "the generator has no more distinct scenes",
    "instances": "their scenes have no more valid starts and goals",
    "listed instances": "their scenes are not among the run's",
    "samples": "the graphs hold no more distinct ones; explore more, with a longer horizon for "
    "dialogues, or ask for fewer",
}


def show_plan(plan: Json) -> None:
    print(f"{plan['name']} is valid, and writes to {_short(plan['output'])}\n")
    _table(
        ["environment", "kind", "scenes", "agent"],
        [
            [name, found["kind"], _scenes(found), found["agent"] or "none"]
            for name, found in plan["environments"].items()
        ],
    )
    to_do = {(step["round"], step["stage"]) for step in plan["to_do"]}
    rows = []
    for round in plan["rounds"]:
        budget = (
            f"{round['steps']:,} steps" if round["steps"] else f"{round['episodes']:,} episodes"
        )
        stages = [s["stage"] for s in plan["to_do"] if s["round"] == round["round"]]
        rows.append(
            [
                round["round"],
                _horizons(round),
                budget,
                len(round["datasets"]),
                ", ".join(stages) or "nothing: kept",
            ]
        )
    _table(["round", "horizon", "budget", "datasets", "to do"], rows)
    for stage, what in (("inherit", "The runs in `from` are"), ("generate", "New scenes are")):
        if (0, stage) in to_do:
            print(f"{what} to be taken in.")
    if launches := plan["engine"]["launches"]:
        print(f"The {plan['engine']['kind']} engine will launch at least {launches:,} pipelines.")
    if plan["changed_keys"]:
        print(f"Changed, for the work to do: {', '.join(plan['changed_keys'])}")


def show_jobs(jobs: Sequence[Json], namespace: str) -> None:
    if not jobs:
        print(f"Namespace {namespace} has no jobs.")
    columns = ("name", "kind", "state", "failures", "created", "output")
    _table(columns, [[job[column] for column in columns] for job in jobs])
    for job in jobs:
        if job["reason"]:
            print(f"{job['name']}: {job['reason']}")


def show_status(run: Json) -> None:
    if run["complete"]:
        state = "is complete"
    else:
        ago = timedelta(seconds=round(max(0, time.time() - run["last_sign_of_life"])))
        state = f"is unfinished (last sign of life {ago} ago: {run['activity']})"
    print(f"{_short(run['url'])} {state}, digest {run['digest']}\n")
    columns = ("episodes", "success", "nodes", "observed_edges", "coverage", "samples")
    _table(
        ["train round", "horizon", *(column.replace("_", " ") for column in columns)],
        [
            [
                f"{r['round']} of {run['planned_rounds']}",
                _horizons(r),
                *(r["metrics"].get(c) for c in columns),
            ]
            for r in run["rounds"]
        ],
    )
    splits = ["train", "validation", "test"]
    _table(
        ["dataset", *splits],
        [[name, *(made.get(s, 0) for s in splits)] for name, made in run["samples"].items()],
    )
    rows = {name: table["rows"] for name, table in run["tables"].items() if name != "graphs"}
    print(f"Holds: {_counted(rows) or 'nothing yet'}")
    if run["stop_reasons"]:
        print(f"Episodes stopped by: {_counted(run['stop_reasons'])}")
    for line in _dropped(run):
        print(f"Dropped: {line}")
    for change in run["changes"]:
        print(f"Changed on the way: {', '.join(change['keys'])}")


def show_next_steps(run: Json) -> None:
    from worldloom.pipeline.preview import CONTACT_SHEET

    location = _short(run["url"])
    steps = {f"worldloom verify {shlex.quote(location)}": "replay every label"}
    if not run["complete"]:
        steps = {"worldloom run, without --until": "finish the run"}
    elif not run["samples"] and not run["shortfalls"].get("samples"):
        steps[f"a recipe with `from: [{location}]` and `datasets`"] = (
            "make samples of these episodes"
        )
    steps[f"worldloom report {shlex.quote(location)}"] = "browse graphs, episodes and samples"
    if Store(run["url"]).read_if_present(CONTACT_SHEET):
        steps[f"{location}/{CONTACT_SHEET}"] = "look at some frames"
    print("\nNext:")
    for command, purpose in steps.items():
        print(f"  {command:{max(map(len, steps))}}   # {purpose}")


def show_findings(findings: "Findings") -> None:
    from worldloom.pipeline.verify.findings import OUTCOMES

    print(f"\n{findings.shards:,} shards match their checksums.\n")
    tables = dict.fromkeys(table for table, _ in findings.rows)
    _table(
        ["", *OUTCOMES], [[table, *(findings.rows[table, o] for o in OUTCOMES)] for table in tables]
    )
    for reason in sorted(findings.reasons)[:5]:
        print(f"Not replayed, because {reason}")


def _dropped(run: Json) -> Iterator[str]:
    if flawed := {flaw: count for flaw, count in run["views"].items() if flaw != "usable"}:
        yield f"{sum(flawed.values()):,} views from samples, as unusable ({_counted(flawed)})"
    for what, counts in run["shortfalls"].items():
        for name, count in counts.items():
            amount = _counted(count) if isinstance(count, dict) else f"{count:,}"
            yield f"{name} is short of {amount} {what}: {_SHORTFALL_CAUSES[what]}"
    if aside := run["set_aside"]:
        yield f"{aside['episodes']:,} episodes, in {aside['tasks']:,} tasks that kept failing"
    if run["import"]:
        yield from _dropped_by_import(run["import"])
    elif faults := run["tables"]["faults"]["rows"]:
        yield f"the rewards of {faults:,} faults, whose tracebacks are in the `faults` table"


def _dropped_by_import(counts: Json) -> Iterator[str]:
    where = "; the `faults` table has each one's file and line"
    for key, what, more in (
        ("not_replayed", "logged turns that do not replay", where),
        ("skipped", "logged episodes", where),
        ("images", "logged images", ""),
    ):
        if reasons := counts.get(key):
            yield f"{sum(reasons.values()):,} {what} ({_counted(reasons)}){more}"


def _scenes(environment: Json) -> str:
    if environment["inputs"]:
        return f"from {environment['inputs']:,} file{'s' * (environment['inputs'] > 1)}"
    return f"{environment['procedural']:,} procedural" if environment["procedural"] else "inherited"


def _horizons(round: Json) -> str:
    horizons = round["horizons"]
    if len(set(horizons.values())) == 1:
        return str(next(iter(horizons.values())))
    return ", ".join(f"{name} {turns}" for name, turns in horizons.items())


def _counted(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)


def _short(url: str) -> str:
    return url.removeprefix(f"{Path.cwd()}/")


def _table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Text to the left and numbers to the right. Nothing is cut, however narrow the terminal."""
    rows = list(rows)
    if not rows:
        return
    is_text = [isinstance(cell, str) for cell in rows[0]]
    lines = [list(heads), *([_cell(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = zip(line, widths, is_text, strict=True)
        print(
            "  " + "   ".join(c.ljust(w) if left else c.rjust(w) for c, w, left in cells).rstrip()
        )
    print()


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.1%}"
    return f"{value:,}" if isinstance(value, int) else str(value or "-")
