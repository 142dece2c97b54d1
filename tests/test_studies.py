import json
from xml.etree import ElementTree

import pytest

import worldloom
from studies import page, running
from studies.study import HOME, NAMES, Study
from studies.tables import table
from worldloom.pipeline.preflight.plan import checked_plan

RECIPE = """
environments:
  lakes: {kind: frozenlake, scenes: {procedural: 10}, instances_per_scene: 4, actions_per_turn: 1}
splits: {train: 0.4, validation: 0.3, test: 0.3}
held_out: {share: 0}
agent: small
curriculum: {rounds: 2, steps: 60, group: 4}
datasets: [rl_groups]
train: {kind: small, policy_gradient: {steps: 2, epochs: 9}}
evaluate: {instances: null}
engine: {kind: local, workers: 1}
"""
SPLITS = ("validation", "test", "transfer")
LONE = """
environments:
  lakes: {kind: frozenlake, scenes: {procedural: 1}, instances_per_scene: 4, actions_per_turn: 1}
engine: {kind: local, workers: 1}
"""


@pytest.mark.parametrize("name", NAMES)
def test_arms_pass_planning_with_equal_steps_scenes_and_scoring(name, tmp_path):
    study = Study.load(HOME / name)
    assert {*study.baselines, *study.to_match} <= {*study.all_arms}
    study = study.model_copy(update={"seeds": study.seeds[:1]})
    for case in study.cases:
        shared = set()
        for trial in study.trials(case, tmp_path):
            recipe, stored = checked_plan(trial.loaded).recipe, trial.loaded.stored
            if recipe.train:
                budget = recipe.curriculum.steps or recipe.curriculum.episodes
                steps = recipe.curriculum.rounds * budget
                scoring = (stored["evaluate"] or {}) | {"every": None}
                shared.add(json.dumps([steps, stored["environments"], stored["splits"], scoring]))
        assert len(shared) == 1


@pytest.mark.parametrize("name", NAMES)
def test_the_page_shows_the_kept_figures_of_whole_seeds(name):
    study, text = Study.load(HOME / name), (HOME.parent / "docs/results.md").read_text("utf-8")
    count = 0
    for runs in page.kept(study).values():
        seeds = [seed for seed in study.seeds if seed in {run["seed"] for run in runs}]
        wanted = [(arm, seed) for seed in seeds for arm in study.all_arms]
        count += len(seeds)
        assert [(run["arm"], run["seed"]) for run in runs] == wanted
        assert table(study, runs, "test") in text
    block = text.split(f"<!-- {name} -->")[1].split(f"<!-- /{name} -->")[0]
    assert ("Not run yet" in block) == (count < len(study.seeds) * len(study.cases))


@pytest.mark.slow
def test_figures_are_those_of_the_stored_run_and_test_scenes_are_played_once(tmp_path):
    (tmp_path / "recipe.yaml").write_text(RECIPE)
    (tmp_path / "lone.yaml").write_text(LONE)
    (tmp_path / "images").mkdir()
    results = tmp_path / "results.md"
    results.write_text(f"Before\n<!-- {tmp_path.name} -->\nold\n<!-- /{tmp_path.name} -->\nAfter")
    keys = {"cases": {"a": {}, "b": {}}, "arms": {"x": {}}, "transfer": "lone.yaml"}
    study = Study(folder=tmp_path, seeds=[1, 2], baselines=["x"], **keys)
    trial, _ = study.trials("a", tmp_path / "runs")

    def played(split):
        episodes = worldloom.open(trial.loaded.recipe.output).table("evaluation_episodes")
        return [row["success"] for row in episodes.to_table().to_pylist() if row["split"] == split]

    figures = running.train(trial)
    assert not played("test")
    figures |= {split: running.score(study, trial, split) for split in SPLITS}
    outcomes = played("test")
    assert running.score(study, trial, "test") == figures["test"]
    assert played("test") == outcomes
    assert 0 < figures["test"]["all"] == pytest.approx(sum(outcomes) / len(outcomes))
    assert figures["validation"]["all"] == figures["curve"][-1][1] != figures["test"]["all"]
    assert ([steps for steps, _ in figures["curve"]], figures["updates"]) == ([60, 120], 4)
    [lone] = (tmp_path / "runs").glob("*/transfer-1-*")
    there = worldloom.open(lone).table("evaluation_episodes").to_table()
    assert figures["transfer"]["all"] == pytest.approx(sum(there["success"].to_pylist()) / 4)
    assert all(policy.startswith("round-2-") for policy in there["policy"].to_pylist())

    page.keep(study, "a", [figures | {"test": {"all": 2}}])
    page.keep(study, "a", [figures])
    page.publish(study, results)
    text = results.read_text("utf-8")
    assert f"| `x` | {100 * sum(outcomes) / len(outcomes):.1f} |" in text
    assert "**Not run yet:** b (seeds left: 1, 2)." in text
    assert text.startswith("Before") and text.endswith("After") and "\nold\n" not in text
    drawing = ElementTree.parse(tmp_path / "images" / f"{tmp_path.name}.svg")
    assert len(drawing.findall(".//{*}polyline")) == 1


def test_intervals_are_students_and_differences_are_paired_by_seed(tmp_path):
    study = Study(folder=tmp_path, seeds=[], cases={}, arms={}, baselines=["a"], to_match=["a"])
    costs = {"steps": 20, "updates": 0, "update_seconds": 0}
    runs = [
        {"arm": arm, "seed": seed, "test": {"all": score}, "curve": [[10, 0.55], [20, score]]}
        | costs
        for arm, scores in {
            "a": [0.4, 0.5, 0.9],
            "b": [0.5, 0.61, 1.0],
            "c": [0.3, 0.4, 0.5],
        }.items()
        for seed, score in enumerate(scores)
    ]
    _, _, _, second, third = table(study, runs, "test").splitlines()
    # With 2 degrees of freedom t is 4.303, and 4.303 × 10 / √3 is 24.8.
    assert "| 40.0 (15.2 to 64.8) | 30.0, 40.0, 50.0 |" in third and "| never |" in third
    assert "| +10.3 (+8.9 to +11.8) | 20 |" in second
