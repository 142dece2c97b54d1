"""Reports of several runs."""

import numpy as np
import pytest
from scipy import stats

from tests.report.reading import data_in, report_of
from tests.runs import LAKES, make_run, rows
from worldloom.core.errors import InputError
from worldloom.report import write_report


def lake_run(folder, name, seed, turns=5, rounds=2, **keys):
    horizon = {"kind": "fixed", "turns": turns}
    curriculum = {"rounds": rounds, "episodes": 30, "horizon": horizon}
    keys |= {"environments": {"lakes": LAKES | {"seed": seed}}, "curriculum": curriculum}
    return make_run(folder, name, seed=seed, **keys)


def test_runs_are_grouped_by_settings_but_not_by_seeds_or_operational_keys(tmp_path):
    def agent(endpoint):
        return {"kind": "tests.report.kinds:Talker", "action": "Left", "endpoint": endpoint}

    runs = [
        lake_run(tmp_path, "a", 1, agent=agent("first"), failure_budget=0.5),
        lake_run(tmp_path, "b", 2, agent=agent("second"), deadlines={"task": 99.0}),
        lake_run(tmp_path, "c", 1, agent=agent("third"), turns=3),
    ]
    report = report_of(tmp_path, *runs)
    assert report["keys"] == ["curriculum.horizon.turns"]
    groups = [(g["values"], [run["name"] for run in g["runs"]]) for g in report["groups"]]
    assert groups == [(["5"], ["a", "b"]), (["3"], ["c"])]


def test_points_are_means_with_t_intervals_and_a_repeated_seed_counts_once(tmp_path):
    runs = [lake_run(tmp_path, f"run{seed}", seed) for seed in (1, 2, 3)]
    [group] = report_of(tmp_path, *runs, lake_run(tmp_path, "again", 1))["groups"]
    train = [[row for row in rows(run, "episodes") if row["split"] == "train"] for run in runs]
    successes = [np.mean([e["success"] for e in played if e["round"] == 2]) for played in train]
    low, high = stats.t.interval(0.95, 2, np.mean(successes), stats.sem(successes))
    steps = np.mean([sum(episode["turns"] for episode in played) for played in train])
    expected = {"x": steps, "y": np.mean(successes), "low": low, "high": high, "seeds": 3}
    expected["round"] = 2
    assert group["curves"]["success"][-1] == pytest.approx(expected)


def test_a_comparison_goes_to_the_current_folder_and_has_no_single_round(
    lakes, stairs, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="belongs to one run"):
        write_report([lakes.url, stairs.url], round=1)
    write_report([lakes.url, stairs.url])
    assert len(data_in(tmp_path / "report.html")["groups"]) == 2
