"""A case's figures as a Markdown table. Each figure is a mean over seeds."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from studies.study import Study
from worldloom.core.settings import Json


def by_arm(runs: Sequence[Json]) -> dict[str, list[Json]]:
    arms: dict[str, list[Json]] = {}
    for run in runs:
        arms.setdefault(run["arm"], []).append(run)
    return arms


def interval(values: Sequence[float]) -> tuple[float, float]:
    """Student's, at 95%."""
    half = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return np.mean(values) - half, np.mean(values) + half


def table(study: Study, runs: Sequence[Json], split: str) -> str:
    arms = by_arm(runs)
    baseline = {run["seed"]: run[split]["all"] for run in arms.get(study.baseline, ())}
    marks = [_curve(arms[arm])[-1, 1] for arm in study.to_match if arm in arms]
    rows = []
    for arm, own in arms.items():
        scores = [run[split]["all"] for run in own]
        row = {"Arm": f"`{arm}`", f"Success on {split}, %": _estimate(scores)}
        row["Each seed"] = ", ".join(f"{100 * score:.1f}" for score in scores)
        if baseline:
            gains = [run[split]["all"] - baseline[run["seed"]] for run in own]
            lead = "" if arm == study.baseline else _estimate(gains, is_difference=True)
            row[f"Over `{study.baseline}`"] = lead
        if len(grades := [grade for grade in own[0][split] if grade != "all"]) > 1:
            for grade in sorted(grades, reverse=True):
                row[grade.capitalize()] = _estimate([run[split][grade] for run in own])
        if "transfer" in own[0]:
            row["Transfer"] = _estimate([run["transfer"]["all"] for run in own])
        if marks:
            reached = [steps for steps, score in _curve(own) if score >= max(marks)]
            row["Steps to match"] = f"{reached[0]:,.0f}" if reached else "never"
        for key in ("steps", "updates", "update_seconds"):
            row[key.capitalize().replace("_", " ")] = f"{np.mean([run[key] for run in own]):,.0f}"
        rows.append(row)
    lines = [rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _curve(runs: Sequence[Json]) -> np.ndarray:
    return np.mean([run["curve"] for run in runs], axis=0)


def _estimate(shares: Sequence[float], is_difference: bool = False) -> str:
    form, least = ("+.1f", -1) if is_difference else (".1f", 0)
    text = f"{100 * np.mean(shares):{form}}"
    if len(shares) > 1:
        low, high = 100 * np.clip(interval(shares), least, 1)
        text += f" ({low:{form}} to {high:{form}})"
    return text.replace("-", "−")
