"""From evaluation episodes to metrics with intervals. An episode with a fault is in none."""

import itertools
import json
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

from worldloom.core.settings import Json
from worldloom.core.util.intervals import mcnemar, mean_of, share_of
from worldloom.storage.metrics import Metric

COLUMNS = (
    *("environment", "scene", "instance", "split", "policy", "seed", "condition", "difficulty"),
    *("solution_length", "success", "reward", "turns"),
)

_FEWEST_TO_RESAMPLE = 8  # a bootstrap over fewer scenes gives far too narrow an interval

K = TypeVar("K", bound=Hashable)


def score_environment(episodes: Sequence[Json], main: Json) -> Iterator[Metric]:
    """`success` is under the main condition, and `success_under` under any other."""
    labels = {name: episodes[0][name] for name in ("environment", "split", "policy")}
    for stored, rows in _grouped(episodes, lambda row: row["condition"]).items():
        condition = json.loads(stored)
        if condition != main:
            yield Metric("success_under", *success_of(rows), **labels, condition=condition)
            continue
        for metric in summarise(rows):
            yield metric._replace(**labels, condition=condition)
        for difficulty, subset in _grouped(rows, lambda row: row["difficulty"]).items():
            if difficulty is not None:
                under = condition | {"difficulty": difficulty}
                yield Metric("success_under", *success_of(subset), **labels, condition=under)
        by_length = _grouped(rows, lambda row: row["solution_length"])
        for length in sorted(filter(None, by_length)):
            under = condition | {"solution_length": length}
            yield Metric(
                "success_by_length", *success_of(by_length[length]), **labels, condition=under
            )
    for metric in _effects(episodes):
        yield metric._replace(**labels)


def summarise(episodes: Sequence[Json]) -> Iterator[Metric]:
    yield Metric("success", *success_of(episodes))
    for name in ("reward", "turns"):
        yield Metric(name, *mean_of([row[name] for row in episodes], _clusters(episodes)))


def success_of(episodes: Sequence[Json]) -> tuple[float, float, float, int]:
    return share_of([row["success"] for row in episodes], _clusters(episodes, fewest=2))


def _clusters(episodes: Sequence[Json], fewest: int = _FEWEST_TO_RESAMPLE) -> list[str]:
    """Tasks in one scene are alike. Where scenes are too few, only an instance's rollouts are."""
    scenes = [row["scene"] for row in episodes]
    return scenes if len(set(scenes)) >= fewest else [row["instance"] for row in episodes]


def _effects(episodes: Sequence[Json]) -> Iterator[Metric]:
    """Each switch's effect and each pair's interaction, averaged over the other switches.

    Rollouts are paired by instance and seed, and count only if no combination had a fault.
    """
    rows = [row | json.loads(row["condition"]) for row in episodes]
    paired = _grouped((r for r in rows if "switches" in r), lambda r: (r["instance"], r["seed"]))
    complete = [cells for cells in paired.values() if len(cells) == 2 ** len(cells[0]["switches"])]
    names = sorted(complete[0][0]["switches"]) if complete else []
    for chosen in (*itertools.combinations(names, 1), *itertools.combinations(names, 2)):
        contrasts = [_contrast(cells, chosen) for cells in complete]
        condition = {"of": list(chosen)}
        estimate = mean_of(contrasts, _clusters([cells[0] for cells in complete]))
        yield Metric("effect", *estimate, condition=condition)
        p_value = mcnemar(sum(c > 0 for c in contrasts), sum(c < 0 for c in contrasts))
        yield Metric("effect_p_value", p_value, count=len(complete), condition=condition)


def _contrast(cells: Sequence[Json], names: Sequence[str]) -> float:
    signs = (math.prod(1 if cell["switches"][name] else -1 for name in names) for cell in cells)
    total = sum(sign * cell["success"] for sign, cell in zip(signs, cells, strict=True))
    return total * 2 ** len(names) / len(cells)


def _grouped(rows: Iterable[Json], key: Callable[[Json], K]) -> dict[K, list[Json]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return groups
