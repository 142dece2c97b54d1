"""A case's scores as a Markdown table, with 95% intervals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from studies.study import Study
from worldloom.core.settings import Json
from worldloom.core.util.intervals import mean_of, share_of

_FEWEST_SCENES = 8  # to resample; of fewer, single questions or episodes are resampled


class Estimate(NamedTuple):
    value: float
    low: float | None = None
    high: float | None = None

    def text(self, form: str = ".1f") -> str:
        value, low, high = (None if n is None else f"{100 * n:{form}}" for n in self)
        return (f"{value} ({low} to {high})" if low else str(value)).replace("-", "−")


def by_arm(runs: Sequence[Json]) -> dict[str, list[Json]]:
    arms: dict[str, list[Json]] = {}
    for run in runs:
        arms.setdefault(run["arm"], []).append(run)
    return arms


def estimate(runs: Sequence[Json], split: str, name: str = "all") -> Estimate:
    """Student's interval over seeds, or for one seed's outcomes Wilson's, widened for scenes."""
    scores = [run[split][name] for run in runs]
    if isinstance(scores[0], list):
        return Estimate(*share_of(*_clustered(scores[0]))[:3])
    return _over_seeds(scores, least=0)


def difference(runs: Sequence[Json], others: Sequence[Json], split: str) -> Estimate:
    """Paired by seed, or for one seed by task, with a bootstrap over scenes."""
    theirs = {run["seed"]: run[split]["all"] for run in others}
    pairs = [(run[split]["all"], theirs[run["seed"]]) for run in runs]
    if isinstance(pairs[0][0], list):
        (own, scenes), (other, _) = map(_clustered, pairs[0])
        return Estimate(*mean_of(np.subtract(own, other), scenes)[:3])
    return _over_seeds([own - other for own, other in pairs], least=-1)


def table(study: Study, runs: Sequence[Json], split: str) -> str:
    arms, rows = by_arm(runs), []
    marks = [_curve(arms[arm])[-1, 1] for arm in study.to_match if arm in arms]
    heading = f"{'Accuracy' if study.dataset else 'Success'} on {split}, %"
    for arm, own in arms.items():
        row = {"Arm": f"`{arm}`", heading: estimate(own, split).text()}
        if len(own) > 1:
            row["Each seed"] = ", ".join(estimate([run], split).text() for run in own)
        for baseline in (name for name in study.baselines if name in arms):
            gain = "" if arm == baseline else difference(own, arms[baseline], split).text("+.1f")
            row[f"Over `{baseline}`"] = gain
        for title, name in study.columns.items():
            row[title] = estimate(own, split, name).text() if name in own[0][split] else ""
        if marks and split != "transfer":
            reached = [steps for steps, score in _curve(own) if score >= max(marks)]
            row["Steps to match"] = f"{reached[0]:,.0f}" if reached else "never"
        for key in ("steps", "updates", "update_seconds") if split != "transfer" else ():
            row[key.capitalize().replace("_", " ")] = f"{np.mean([run[key] for run in own]):,.0f}"
        rows.append(row)
    lines = [rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _curve(runs: Sequence[Json]) -> np.ndarray:
    return np.mean([run["curve"] for run in runs], axis=0)


def _clustered(by_scene: Sequence[Sequence[float]]) -> tuple[list[float], list[int]]:
    outcomes = [outcome for of_scene in by_scene for outcome in of_scene]
    scenes = [number for number, of_scene in enumerate(by_scene) for _ in of_scene]
    return outcomes, scenes if len(by_scene) >= _FEWEST_SCENES else [*range(len(outcomes))]


def _over_seeds(values: Sequence[float], least: float) -> Estimate:
    mean = float(np.mean(values))
    if len(values) == 1:
        return Estimate(mean)
    half = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return Estimate(mean, max(mean - half, least), min(mean + half, 1))
