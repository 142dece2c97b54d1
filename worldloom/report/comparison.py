"""Several runs side by side: grouped by their settings, with intervals over seeds."""

import json
import math
import statistics
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from scipy.special import stdtrit

from worldloom.core.settings import Json
from worldloom.core.util.trees import Key
from worldloom.pipeline.stored.status import describe_run
from worldloom.report.budget import clipped
from worldloom.report.selection import grouped, spread_to_last
from worldloom.storage.log import Log

_MOST_POINTS = 200  # on one curve
_AXES = ("steps", "round")
_NEVER_SETTINGS = {("seed",), ("name",), ("output",)}


class _Run(NamedTuple):
    summary: Json
    settings: dict[Key, str]  # as JSON
    ignored: set[Key]
    seeds: tuple[Any, ...]
    rounds: list[dict[str, float]]  # metrics, with the steps so far


def compare_runs(logs: Iterable[Log]) -> Json:
    runs = [_read(log) for log in logs]
    keys = _differing_keys(runs)
    groups = grouped(runs, lambda run: tuple(run.settings.get(key) for key in keys))
    return {
        "title": f"{len(runs)} runs",
        "keys": [".".join(key) for key in keys],
        "groups": [_describe_group(group, keys) for group in groups],
    }


def _read(log: Log) -> _Run:
    status, settings = describe_run(log), dict(_leaves(log.recipe, ()))
    operational = {tuple(key) for manifest in log.manifests for key in manifest.operational_keys}
    seeds = {key for key in settings if key[0] == "environments" and key[2:] == ("seed",)}
    rounds, steps = [], 0
    for round in status["rounds"]:
        steps += round["metrics"]["steps"]
        metrics = round["metrics"] | {"steps": steps, "round": round["round"]}
        if round["horizons"]:
            metrics["horizon"] = statistics.fmean(round["horizons"].values())
        rounds.append({name: n for name, n in metrics.items() if isinstance(n, int | float)})
    summary = {key: status[key] for key in ("name", "url", "complete")}
    summary |= {"seed": settings.get(("seed",)), "rounds": len(rounds), "steps": steps}
    summary["last"] = {
        name: {"y": value, "round": round["round"]}
        for round in rounds
        for name, value in round.items()
    }
    own_seeds = tuple(settings.get(key) for key in [("seed",), *sorted(seeds)])
    return _Run(summary, settings, _NEVER_SETTINGS | operational | seeds, own_seeds, rounds)


def _leaves(tree: Any, above: Key) -> Iterator[tuple[Key, str]]:
    """A list of numbers or names is one setting. A key that is null is as good as absent."""
    if isinstance(tree, list) and any(isinstance(item, dict) for item in tree):
        tree = dict(enumerate(tree))
    if isinstance(tree, dict):
        for key, child in tree.items():
            yield from _leaves(child, (*above, str(key)))
    elif tree is not None:
        yield above, json.dumps(tree, ensure_ascii=False)


def _differing_keys(runs: Sequence[_Run]) -> list[Key]:
    ignored = set().union(*(run.ignored for run in runs))
    return [
        key
        for key in dict.fromkeys(key for run in runs for key in run.settings)
        if len({run.settings.get(key) for run in runs}) > 1
        and not any(key[:length] in ignored for length in range(len(key) + 1))
    ]


def _describe_group(runs: list[_Run], keys: list[Key]) -> Json:
    # A seed that was run twice is not independent evidence.
    repeats = grouped(runs, lambda run: run.seeds)
    counted = [max(same, key=lambda run: len(run.rounds)) for same in repeats]
    metrics = dict.fromkeys(name for run in counted for round in run.rounds for name in round)
    values = (runs[0].settings.get(key) for key in keys)
    return {
        "values": [value and clipped(value.strip('"'), 200) for value in values],
        "seeds": len(counted),
        "runs": [run.summary for run in runs],
        "curves": {name: _curve(counted, name) for name in metrics if name not in _AXES},
    }


def _curve(runs: Sequence[_Run], metric: str) -> list[Json]:
    """A point for each round, over the seeds that have reached it."""
    points = []
    for number in range(max(len(run.rounds) for run in runs)):
        reached = [run.rounds[number] for run in runs if number < len(run.rounds)]
        if measured := [round for round in reached if metric in round]:
            steps = statistics.fmean(round["steps"] for round in measured)
            place = {"x": steps, "round": measured[0]["round"]}
            points.append(place | _estimate([round[metric] for round in measured]))
    return spread_to_last(points, _MOST_POINTS)


def _estimate(values: Sequence[float]) -> Json:
    """The mean and, given two seeds or more, its 95% interval by Student's t."""
    mean, count = statistics.fmean(values), len(values)
    if count == 1:
        return {"y": mean, "seeds": 1}
    margin = float(stdtrit(count - 1, 0.975)) * statistics.stdev(values) / math.sqrt(count)
    return {"y": mean, "low": mean - margin, "high": mean + margin, "seeds": count}
