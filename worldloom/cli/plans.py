"""Prints a plan: its schedule as a chart, and its estimated cost."""

import itertools
from collections import Counter
from collections.abc import Iterator

from worldloom.cli.layout import short, table
from worldloom.cli.summaries import horizons_of
from worldloom.core.settings import Json
from worldloom.pipeline.recipe.stages import GENERATE, INHERIT

_BAR = 20  # characters for the longest horizon
_COLUMNS = {
    "episodes": "episodes",
    "turns": "turns",
    "frames": "frames",
    "bytes": "bytes",
    "prompt_tokens": "prompt tokens",
    "reply_tokens": "reply tokens",
    "sample_tokens": "tokens in samples",
    "tasks": "explore tasks",
}
_BASES = {"run": "the run's last round", "trial": "a short trial with no model"}


def show_plan(plan: Json) -> None:
    print(f"{plan['name']} is valid, and writes to {short(plan['output'])}\n")
    table(
        ["environment", "kind", "scenes", "agent"],
        [
            [name, environment["kind"], _scenes(environment), environment["agent"] or "none"]
            for name, environment in plan["environments"].items()
        ],
    )
    _show_schedule(plan)
    for line in _conditions(plan):
        print(line)
    to_do = {(stage_run["round"], stage_run["stage"]) for stage_run in plan["to_do"]}
    for stage, what in ((INHERIT, "inherit the runs in `from`"), (GENERATE, "generate new scenes")):
        if (0, stage.name) in to_do:
            print(f"The run will {what}.")
    if launches := plan["engine"]["launches"]:
        print(f"The {plan['engine']['kind']} engine will launch at least {launches:,} pipelines.")
    if plan["changed_keys"]:
        print(f"Changed keys, which apply to the remaining work: {', '.join(plan['changed_keys'])}")
    if plan["estimates"]["rounds"]:
        _show_estimates(plan["estimates"])


def _show_schedule(plan: Json) -> None:
    to_do: dict[int, list[str]] = {}
    for stage_run in plan["to_do"]:
        to_do.setdefault(stage_run["round"], []).append(stage_run["stage"])
    scale = _BAR / max(max(round["longest"].values()) for round in plan["rounds"])

    def cells(round: Json) -> tuple[object, ...]:
        """Rounds in which these are equal share a line."""
        now, most = (max(round[key].values()) for key in ("horizons", "longest"))
        unit = "steps" if round["steps"] else "episodes"
        return (
            to_do.get(round["round"], [])[:1],
            *([round["stage"] or "-"] if plan["stages"] else []),
            horizons_of(round) + (f" to {most}" if most > now else ""),
            ("#" * max(1, int(now * scale))).ljust(int(most * scale), "."),
            f"{round[unit]:,} {unit}",
        )

    rows = []
    for (_, *same), alike in itertools.groupby(plan["rounds"], cells):
        rounds = list(alike)
        numbers = dict.fromkeys(str(rounds[end]["round"]) for end in (0, -1))
        datasets = {name for round in rounds for name in round["datasets"]}
        stages = Counter(stage for round in rounds for stage in to_do.get(round["round"], ()))
        work = [
            stage if count == len(rounds) else f"{stage} (in {count})"
            for stage, count in stages.items()
        ]
        rows.append(["-".join(numbers), *same, len(datasets), ", ".join(work) or "nothing: kept"])
    staged = ["stage"] if plan["stages"] else []
    table(["round", *staged, "horizon", "", "budget", "datasets", "to do"], rows)


def _conditions(plan: Json) -> Iterator[str]:
    shown = {round["stage"] for round in plan["rounds"]}
    for stage in plan["stages"]:
        if stage["until"]:
            yield f"'{stage['name']}' ends sooner once {' and '.join(stage['until'])}."
        if stage["stop"]:
            yield f"In '{stage['name']}', the run stops if {' or '.join(stage['stop'])}."
        if stage["name"] not in shown:
            yield f"'{stage['name']}' has no round, unless a stage before it ends sooner."
    if plan["stop"]:
        yield f"The run stops if {' or '.join(plan['stop'])}."
    if plan["stopped"]:
        yield f"The curriculum has ended: {plan['stopped']}."


def _show_estimates(estimates: Json) -> None:
    bases = " and ".join(_BASES[basis] for basis in sorted(set(estimates["basis"].values())))
    print(f"\nEstimates for the work to do{bases and f', from {bases}'}:\n")
    rounds = estimates["rounds"]
    ends = rounds if len(rounds) <= 6 else [rounds[0], rounds[-1]]
    rows = {f"round {round['round']}": round for round in ends} | {"total": estimates["total"]}
    if estimates["most"] != estimates["total"]:
        rows["if horizons always grow"] = estimates["most"]
    keys = [key for key in _COLUMNS if estimates["total"][key]]
    lines = [[name, *(_rough(totals[key], key) for key in keys)] for name, totals in rows.items()]
    table(["", *(_COLUMNS[key] for key in keys)], lines)
    for name, why in estimates["unknown"].items():
        print(f"Not all of '{name}' is counted, since {why}\n")
    _show_pods(estimates["pods"])
    _show_hours(estimates)


def _show_pods(pods: list[Json]) -> None:
    sizes = ("memory", "gpu_memory", "disk")
    table(
        ["each pod of", "model", "parameters", "GPUs", "needs memory", "on each GPU", "disk"],
        [
            [
                pod["pod"],
                pod["model"],
                f"{pod['parameters'] / 1e9:.3g} B by {pod['source']}"
                if pod["source"]
                else "unknown",
                pod["gpus"],
                *(f"{pod[key] / 2**30:,.0f} GiB" if pod[key] else "-" for key in sizes),
            ]
            for pod in pods
        ],
    )


def _show_hours(estimates: Json) -> None:
    hours = estimates["hours"]
    if hours["wall"] >= 0.05:
        gpu = f" and {hours['gpu']:,.1f} GPU hours at assumed rates" * bool(hours["gpu"])
        bound = "at least" if estimates["unknown"] else "roughly"
        print(
            f"That is {bound} {hours['cpu']:,.1f} CPU hours{gpu}, and {hours['wall']:,.1f} hours "
            f"in all with {hours['cpus']:,} CPUs."
        )
    if hours["is_late"]:
        print(
            f"Warning: cluster.deadline_hours is {hours['deadline']:g}, so the job may be stopped "
            "before its end; raise it, or submit again to go on."
        )
    if estimates["longest_task_seconds"] > estimates["task_deadline"] / 2:
        print(
            f"Warning: a task may take {estimates['longest_task_seconds']:,} s, and deadlines.task "
            f"is {estimates['task_deadline']:g}; lower curriculum.turns_per_task."
        )


def _rough(count: int, key: str) -> str:
    """Rounded to two significant digits, except for episodes, whose count is exact."""
    if key == "episodes":
        return f"{count:,}"
    units = (" B", " kB", " MB", " GB", " TB") if key == "bytes" else ("", "k", "M", "G", "T")
    rounded = int(float(f"{count:.2g}"))
    power = min((len(str(rounded)) - 1) // 3, len(units) - 1)
    return f"{rounded / 1000**power:g}{units[power]}"


def _scenes(environment: Json) -> str:
    if environment["inputs"]:
        return f"from {environment['inputs']:,} file{'s' * (environment['inputs'] > 1)}"
    return f"{environment['procedural']:,} procedural" if environment["procedural"] else "inherited"
