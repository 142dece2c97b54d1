"""Training and testing a study's arms, and reading their figures back from the runs."""

import json
from pathlib import Path

import worldloom
from studies.study import Study, Trial
from worldloom import pipeline
from worldloom.core.settings import Json
from worldloom.pipeline.preflight.plan import checked_plan
from worldloom.pipeline.recipe.loading import LoadedRecipe
from worldloom.storage.log import Log


def train(trial: Trial) -> Json:
    """Run or resume it, and return its figures on validation scenes."""
    if trial.loaded.recipe.train:
        pipeline.run(trial.loaded)
    success = _success(trial.loaded, "validation")
    run = worldloom.open(trial.loaded.recipe.output)
    rows = run.table("metrics").to_table().to_pylist()
    trainings = [row for row in rows if row["name"] == "update_seconds"]
    steps, curve = 0, []
    for round in run.status()["rounds"]:
        steps += round["metrics"]["steps"]
        if "validation_success" in round["metrics"]:
            curve.append([steps, round["metrics"]["validation_success"]])
    return {
        "arm": trial.arm,
        "seed": trial.seed,
        "run": Path(run.url).name,
        "steps": steps,
        "updates": sum(row["step"] for row in trainings),
        "update_seconds": sum(row["value"] for row in trainings),
        "curve": curve,
        "validation": success,
    }


def test(study: Study, trial: Trial) -> Json:
    """The figures of a trained arm on test scenes."""
    figures = {"test": _success(trial.loaded, "test")}
    if study.transfer:
        own, stored = trial.loaded.recipe.output, trial.loaded.stored
        agent = stored["evaluate"]["agent"] or stored["agent"]
        scoring = stored["evaluate"] | {"every": 1, "agent": agent}
        # One run for each seed holds the scene's tasks, and every arm's play of them.
        stem = Path(own).parents[1] / f"transfer-{trial.seed}"
        keys = [f"evaluate={json.dumps(scoring)}", f"seed={trial.seed}"]
        elsewhere = study.recipe(study.transfer, stem, keys)
        # An arm in which no episode succeeded has no weights, and plays by chance.
        checkpoint = Log.open(own).checkpoint()
        policy = checkpoint.version if checkpoint else elsewhere.recipe.evaluate.agent.version
        # A lone scene is always in `train`. That recipe plays no round, so nothing learns there.
        figures["transfer"] = _success(elsewhere, "train", own if checkpoint else None, policy)
    return figures


def check_transfer(study: Study, runs: Path) -> None:
    """Refuse a missing file before the hours of training, and not after."""
    checked_plan(study.recipe(study.transfer, runs / study.name / "transfer"))


def _success(
    loaded: LoadedRecipe, split: str, weights: str | None = None, policy: str | None = None
) -> dict[str, float]:
    """Over `all` tasks and by difficulty; by default the last policy's. Each plays only once."""
    if not _stored_success(loaded.recipe.output, split, policy):
        pipeline.evaluate(loaded, split=split, weights=weights)
    return _stored_success(loaded.recipe.output, split, policy)


def _stored_success(url: str, split: str, policy: str | None) -> dict[str, float]:
    if not Log(url).load():
        return {}
    rows = worldloom.open(url).table("metrics").to_table().to_pylist()
    rows = [row for row in rows if row["split"] == split and policy in (None, row["policy"])]
    found = {}
    for row in sorted(rows, key=lambda row: row["round"]):
        if row["name"] == "success" and row["environment"] is None:
            found["all"] = row["value"]
        elif grade := json.loads(row["condition"] or "{}").get("difficulty"):
            found[grade] = row["value"]
    return found
