"""Prints the status of runs and jobs."""

import shlex
import textwrap
import time
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta

from worldloom.cli.layout import short, table
from worldloom.core.settings import Json
from worldloom.pipeline.stored.malformed import NEARLY_ALL, malformed_message
from worldloom.pipeline.stored.skipped import first_few
from worldloom.storage.files import Store

_METRICS = ("episodes", "success", "nodes", "observed_edges", "coverage", "samples")
_OPTIONAL_METRICS = (
    "kept_share",
    "loss",
    "mutual_information",
    "validation_success",
    "validation_accuracy",
)
_NOT_PERCENTAGES = ("loss", "mutual_information")
_SHORTFALL_CAUSES = {
    "scenes": "the generator has no more distinct scenes",
    "instances": "their scenes have no more valid starts and goals",
    "listed instances": "their scenes are not among the run's",
    "samples": "the graphs hold no more distinct ones; explore more, with a longer horizon for "
    "dialogues, or ask for fewer",
}


def show_jobs(jobs: Sequence[Json], namespace: str) -> None:
    if not jobs:
        print(f"Namespace {namespace} has no jobs.")
    columns = ("name", "kind", "state", "failures", "created", "output")
    table(columns, [[job[column] for column in columns] for job in jobs])
    for job in jobs:
        if job["reason"]:
            print(f"{job['name']}: {job['reason']}")


def show_status(run: Json) -> None:
    if run["complete"]:
        state = "is complete"
    else:
        ago = timedelta(seconds=round(max(0, time.time() - run["last_sign_of_life"])))
        state = f"is unfinished (last heartbeat {ago} ago: {run['activity']})"
    print(f"{short(run['url'])} {state}, digest {run['digest']}\n")
    _show_progress(run["progress"])
    _show_rounds(run)
    _show_decisions(run)
    splits = ["train", "validation", "test"]
    table(
        ["dataset", *splits],
        [[name, *(counts.get(s, 0) for s in splits)] for name, counts in run["samples"].items()],
    )
    _show_scores(run["scores"])
    _show_stages(run["stages"])
    rows = {name: stored["rows"] for name, stored in run["tables"].items() if name != "graphs"}
    print(f"Rows: {_counted(rows) or 'nothing yet'}")
    if set(run["renderers"]) - {"cpu"}:
        print(f"Images rendered by: {_counted(run['renderers'])}")
    if run["stop_reasons"]:
        print(f"Episodes stopped by: {_counted(run['stop_reasons'])}")
    for collapse in run["collapses"]:
        where = (
            f"the {collapse['field']} of '{collapse['environment']}' in round {collapse['round']}"
        )
        print(f"Warning: {collapse['regime']} in {where}")
    for line in _dropped(run):
        print(f"Dropped: {line}")
    for change in run["changes"]:
        print(f"Changed during the run: {', '.join([*change['keys'], *change['changed_pins']])}")
    _show_empty(run)
    _show_malformed(run["malformed"])
    if (stop := run["stop"]) and stop["cause"] == "curriculum":
        print(f"The curriculum ended early: {stop['message']}")
    elif stop:
        heading = "The run stopped on an error" if stop["cause"] == "error" else "The run stopped"
        print(f"{heading}: {textwrap.indent(stop['message'], '  ').lstrip()}")


def _show_progress(now: Json | None) -> None:
    parts = []
    if now and now["total"]:
        parts.append(f"{now['done']:,} of {now['total']:,} {now['unit']} in this stage")
    if now and now["seconds_left"] is not None:
        parts.append(f"about {_duration(now['seconds_left'])} left in the run")
    if parts:
        print(f"At that heartbeat: {', and '.join(parts)}\n")


def _show_stages(stages: Mapping[str, Json]) -> None:
    table(
        ["stage", "times", "took", "last time", "workers' CPU", "throughput"],
        [
            [
                name,
                timing["times"],
                *(_duration(timing[key]) for key in ("seconds", "last_seconds", "cpu_seconds")),
                ", ".join(f"{rate:,.1f} {unit}/s" for unit, rate in timing["per_second"].items()),
            ]
            for name, timing in stages.items()
        ],
    )


def _duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 60 else str(timedelta(seconds=round(seconds)))


def _show_scores(scores: Sequence[Json]) -> None:
    columns = ("dataset", "split", "policy", "round", "count", "accuracy")
    table(
        ["scored on", *columns[1:4], "questions", "accuracy", "95% interval", "unreadable"],
        [
            [*(s[name] for name in columns), f"{s['low']:.1%} to {s['high']:.1%}", s["unreadable"]]
            for s in scores
        ],
    )


def _show_empty(run: Json) -> None:
    for name, empty in run["empty_datasets"].items():
        state = "is empty"
        if run["samples"].get(name, {}).get("train"):
            state = f"got no samples in {_rounds_named(empty['rounds'])}"
        elif name in run["samples"]:
            state = "is empty in the train split"
        print(f"Warning: the dataset '{name}' {state}: {empty['cause']}")


def _show_malformed(entries: Sequence[Json]) -> None:
    """The latest entry of each kind in full, and earlier rounds that were nearly all malformed."""
    latest = {(e["stage"], e["environment"], e["split"]): e for e in entries}.values()
    for entry in latest:
        print(malformed_message(entry))
    earlier = {e["round"] for e in entries if e["share"] >= NEARLY_ALL and e not in latest}
    if rounds := sorted(earlier - {None}):
        print(f"WARNING: nearly all replies were malformed in {_rounds_named(rounds)}")


def _rounds_named(rounds: Sequence[int]) -> str:
    more = f" and {len(rounds) - 10:,} more" if len(rounds) > 10 else ""
    return f"round{'s' * (len(rounds) > 1)} {', '.join(map(str, rounds[:10]))}{more}"


def _show_rounds(run: Json) -> None:
    rounds = run["rounds"]
    optional = [
        name for name in _OPTIONAL_METRICS if any(name in round["metrics"] for round in rounds)
    ]
    columns = [*_METRICS, *optional, *["malformed"] * any(round["malformed"] for round in rounds)]
    staged = ["stage"] if any(round["stage"] for round in rounds) else []

    def cell(round: Json, name: str) -> object:
        value = round[name] if name == "malformed" else round["metrics"].get(name)
        return f"{value:.3g}" if name in _NOT_PERCENTAGES and value is not None else value

    table(
        ["train round", *staged, "horizon", *(column.replace("_", " ") for column in columns)],
        [
            [
                f"{round['round']} of {run['planned_rounds']}",
                *(round["stage"] or "-" for _ in staged),
                horizons_of(round),
                *(cell(round, name) for name in columns),
            ]
            for round in rounds
        ],
    )


def _show_decisions(run: Json) -> None:
    """All of the last round's decisions, and the earlier ones that changed the curriculum."""
    rows, stage, omitted = [], None, 0
    for round in run["rounds"]:
        for decision in round["decisions"]:
            is_change = decision["choice"].startswith(("grow", "cut", "stop"))
            is_change |= decision["kind"] == "stage" and round["stage"] != stage
            if is_change or round is run["rounds"][-1]:
                parts = (decision[key] for key in ("kind", "environment", "difficulty"))
                what = " ".join(filter(None, parts))
                rows.append([round["round"], what, decision["choice"], decision["reason"]])
            else:
                omitted += 1
        stage = round["stage"]
    table(["round", "decision", "choice", "reason"], rows)
    if omitted:
        print(f"The `decisions` table and `status --json` have {omitted:,} more.")


def show_next_steps(run: Json, has_plugins: bool) -> None:
    from worldloom.pipeline.stored.contact_sheet import CONTACT_SHEET

    location = short(run["url"])
    trust = " --trust" if has_plugins else ""
    steps = {f"worldloom verify {shlex.quote(location)}{trust}": "replay every label"}
    if not run["complete"]:
        steps = {"worldloom run, without --until": "finish the run"}
    elif not run["samples"] and not run["empty_datasets"]:
        steps[f"a recipe with `from: [{location}]` and `datasets`"] = "distil these episodes"
    elif run["samples"]:
        steps[f"worldloom audit {shlex.quote(location)}"] = "look for shortcuts and duplicates"
    steps[f"worldloom report {shlex.quote(location)}"] = "browse graphs, episodes and samples"
    if Store(run["url"]).read_if_present(CONTACT_SHEET):
        steps[f"{location}/{CONTACT_SHEET}"] = "look at some frames"
    print("\nNext:")
    for command, purpose in steps.items():
        print(f"  {command:{max(map(len, steps))}}   # {purpose}")


def _dropped(run: Json) -> Iterator[str]:
    if flawed := {flaw: count for flaw, count in run["pictures"].items() if flaw != "usable"}:
        yield f"{sum(flawed.values()):,} images from samples, as unusable ({_counted(flawed)})"
    for what, counts in run["shortfalls"].items():
        for name, count in counts.items():
            amount = _counted(count) if isinstance(count, dict) else f"{count:,}"
            yield f"{name} is short of {amount} {what}: {_SHORTFALL_CAUSES[what]}"
    for name, reasons in run["skipped"].items():
        for reason, count in reasons.items():
            items = run["skipped_items"].get(name, {}).get(reason)
            named = f" ({first_few(items)})" if items else ""
            yield f"{count:,} skipped in the files of {name}{named}: {reason}"
    for name, causes in run["dropped"].items():
        count = sum(causes.values())
        yield f"{count:,} samples from {name}, whose reasoning failed ({_counted(causes)})"
    for stage, datasets in run["filtered"].items():
        yield f"{sum(datasets.values()):,} rows, by the stage '{stage}' ({_counted(datasets)})"
    if aside := run["set_aside"]:
        yield f"{aside['episodes']:,} episodes, in {aside['tasks']:,} work items that kept failing"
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


def horizons_of(round: Json) -> str:
    """Environments and difficulties are named only where they differ."""
    several, parts = len(round["horizons"]) > 1, dict[str, int]()
    for name, turns in round["horizons"].items():
        graded = round["difficulties"].get(name, {})
        if len(set(graded.values())) > 1:
            parts |= {f"{name} {grade}" if several else grade: n for grade, n in graded.items()}
        else:
            parts[name] = turns
    if len(set(parts.values())) == 1:
        return str(next(iter(parts.values())))
    return ", ".join(f"{name} {turns}" for name, turns in parts.items())


def _counted(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
