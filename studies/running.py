"""Training and testing a study's arms, and reading their figures back from the runs."""

import json
from pathlib import Path

import worldloom
from studies.study import Study, Trial
from worldloom import pipeline
from worldloom.core.settings import Json
from worldloom.pipeline.plan import Plan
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
        recipe = trial.loaded.recipe
        scoring = f"evaluate={json.dumps(trial.loaded.stored['evaluate'])}"
        elsewhere = study.recipe(study.transfer, Path(f"{recipe.output}-transfer"), [scoring])
        # An arm in which no episode succeeded has no weights, and plays by chance.
        weights = recipe.output if Log.open(recipe.output).checkpoint() else None
        # A lone scene is always in `train`. That recipe plays no round, so nothing learns there.
        figures["transfer"] = _success(elsewhere, "train", weights)
    return figures


def check_transfer(study: Study, runs: Path) -> None:
    """Refuse a missing file before the hours of training, and not after."""
    Plan(study.recipe(study.transfer, runs / study.name / "transfer"))


def _success(loaded: LoadedRecipe, split: str, weights: str | None = None) -> dict[str, float]:
    """The last policy's, over `all` tasks and by difficulty. A split is played only once."""
    if not _stored_success(loaded.recipe.output, split):
        pipeline.evaluate(loaded, split=split, weights=weights)
    return _stored_success(loaded.recipe.output, split)


def _stored_success(url: str, split: str) -> dict[str, float]:
    if not Log(url).load():
        return {}
    rows = worldloom.open(url).table("metrics").to_table().to_pylist()
    found = {}
    for row in sorted((row for row in rows if row["split"] == split), key=lambda r: r["round"]):
        if row["name"] == "success" and row["environment"] is None:
            found["all"] = row["value"]
        elif grade := json.loads(row["condition"] or "{}").get("difficulty"):
            found[grade] = row["value"]
    return found
