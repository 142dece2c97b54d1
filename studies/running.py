"""Training and testing a study's arms, and reading their metrics back from the runs."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import worldloom
from studies.study import Study, Trial
from worldloom import pipeline
from worldloom.core.settings import Json
from worldloom.pipeline.preflight.plan import checked_plan
from worldloom.storage.log import Log


def train(trial: Trial) -> Json:
    """Run or resume a trial. Returns what it cost, and its curve on validation scenes."""
    recipe = trial.loaded.recipe
    steps, curve, trainings = 0, [], []
    if recipe.train:
        run = pipeline.run(trial.loaded)
        rows = run.table("metrics").to_table().to_pylist()
        trainings = [row for row in rows if row["name"] == "update_seconds"]
        for round in run.status()["rounds"]:
            steps += round["metrics"]["steps"]
            if "validation_success" in round["metrics"]:
                curve.append([steps, round["metrics"]["validation_success"]])
    costs = {
        "steps": steps,
        "updates": sum(row["step"] for row in trainings),
        "update_seconds": sum(row["value"] for row in trainings),
    }
    if trial.control and trial.control.untrained:
        costs = dict.fromkeys(costs, 0)
    labels = {"arm": trial.arm, "seed": trial.seed, "run": Path(recipe.output).name}
    return labels | costs | {"curve": curve}


def score(study: Study, trial: Trial, split: str) -> Json:
    """A trained arm's scores on a split, or on "transfer". Each policy is scored there only once.

    A score is a mean. In a study of one seed, it is each scene's list of outcomes.
    """
    own = trial.loaded.recipe.output
    file, output, keys = study.folder / "recipe.yaml", own, [*trial.overrides]
    if split == "transfer":
        # One run for each seed holds the tasks, and what every arm made of them. Its scenes are in
        # `train`, as a lone scene must be, and nothing learns there.
        split, file, keys = "train", study.folder / str(study.transfer), [f"seed={trial.seed}"]
        elsewhere = study.recipe(file.name, Path(own).parents[1] / f"transfer-{trial.seed}", keys)
        output = pipeline.run(elsewhere).url if study.dataset else elsewhere.recipe.output
    scoring, control = _scoring(study, trial.loaded.stored), trial.control
    if control and control.agent:
        scoring["agent"] |= {"kind": control.agent, "run": output, "split": split}
    keys.append(f"evaluate={json.dumps(scoring)}")
    loaded = pipeline.load_recipe(file, overrides=keys, output=output)
    agent = loaded.recipe.evaluate.agent

    # An arm in which no episode succeeded has no weights either.
    log = Log(own)
    checkpoint = log.checkpoint() if log.load() and not (control and control.untrained) else None
    policy = (agent.trained(checkpoint) if checkpoint else agent).version
    if not (scores := _stored(study, output, split, policy)):
        weights = {"weights": own} if checkpoint else {"round": 0}
        pipeline.evaluate(loaded, split=split, dataset=study.dataset, **weights)
        scores = _stored(study, output, split, policy)
    return scores


def check_transfer(study: Study, runs: Path) -> None:
    """Refuse a missing file before the hours of training, and not after."""
    checked_plan(study.recipe(str(study.transfer), runs / study.name / "transfer"))


def _scoring(study: Study, recipe: Json) -> Json:
    """The `evaluate` section, with its agent spelt out."""
    if section := recipe["evaluate"]:
        agent = {**(section["agent"] or recipe["agent"])}
        return section | {"every": 1, "agent": agent} | study.evaluate
    shared = {"rules": recipe["agent"]["rules"], "processor": recipe["train"].get("processor")}
    agent = study.evaluate["agent"] | {key: value for key, value in shared.items() if value}
    return study.evaluate | {"agent": agent}


def _stored(study: Study, url: str, split: str, policy: str) -> Json:
    if not Log(url).load():
        return {}
    run = worldloom.open(url)
    table = "evaluation_replies" if study.dataset else "evaluation_episodes"
    rows, metrics = (
        [r for r in run.table(name).to_table().to_pylist() if r["split"] == split]
        for name in (table, "metrics")
    )
    rows = [row for row in rows if row["policy"] == policy]
    last = max((row["round"] for row in rows), default=None)
    rows = [row for row in rows if row["round"] == last]
    metrics = [row for row in metrics if (row["policy"], row["round"]) == (policy, last)]
    outcomes: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    graded = _of_replies(study, rows) if study.dataset else _of_episodes(rows, metrics)
    for name, scene, outcome in graded:
        outcomes[name][scene].append(outcome)
    scores: Json = {m["name"]: m["value"] for m in metrics if m["name"] == "malformed_turns"}
    for name, by_scene in outcomes.items():
        every = [outcome for of_scene in by_scene.values() for outcome in of_scene]
        scores[name] = [*by_scene.values()] if len(study.seeds) == 1 else sum(every) / len(every)
    return scores


def _of_replies(study: Study, rows: list[Json]) -> Iterator[tuple[str, str, float]]:
    for row in sorted(rows, key=lambda row: (row["scene"], row["sample"])):
        slices = json.loads(row["slices"])
        if all(slices.get(name) in values for name, values in study.only.items()):
            for name in ("all", slices["question"]):
                yield name, row["scene"], round(row["score"], 3)
            yield "unreadable", row["scene"], float(row["error"] is not None)


def _of_episodes(rows: list[Json], metrics: list[Json]) -> Iterator[tuple[str, str, float]]:
    main = next((m["condition"] for m in metrics if m["name"] == "success" and m["condition"]), "")
    for row in sorted(rows, key=lambda row: (row["scene"], row["instance"], row["seed"])):
        names = [f"horizon/{row['horizon']}"]
        if row["condition"] == main:
            names += ["all", *filter(None, [row["difficulty"]])]
        yield from ((name, row["scene"], float(row["success"])) for name in names)
