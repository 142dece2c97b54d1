"""The cost of 25,000 questions about walkthroughs, their shortcuts, and an oracle's agreement.

    python -m benchmarks.spatial [FOLDER]

With a folder, the runs are kept there.
"""

import sys
import tempfile
from pathlib import Path

import worldloom
from benchmarks.runs import measured_run, recipe_in
from benchmarks.spatial_oracle import SpatialOracle
from worldloom import pipeline
from worldloom.supervision.spatial.questions import TYPES

QUESTIONS, HOUSES, WALKS = 25_000, 250, 4
CHECKED = 2000
VIEWS = {
    "kind": "views",
    "scenes": {"procedural": HOUSES},
    "instances_per_scene": WALKS,
    "image": {"size": 256, "field_of_view": 80},
    "start": {"tilt": 0},
}


def measure_cost(folder: Path) -> None:
    recipe = recipe_in(
        folder,
        environments={"houses": VIEWS},
        splits={"train": 1},
        agent="walkthrough",
        curriculum={"episodes": HOUSES * WALKS, "horizon": 18},
        datasets=[{"kind": "spatial_questions", "frames": 16, "samples": QUESTIONS}],
    )
    cost = measured_run(recipe)
    stored = sum(path.stat().st_size for path in (folder / "run").rglob("*") if path.is_file())
    print(
        f"{cost.status['tables']['samples']['rows']:,} questions, "
        f"{cost.status['tables']['frames']['rows']:,} frames: {cost.seconds:.0f} CPU s, "
        f"{cost.worker_mib:.0f} MiB a worker, {stored / 1e6:.0f} MB stored"
    )


def show_audit(run: str) -> None:
    for dataset in pipeline.audit(run, samples=6000).datasets:
        print(f"{dataset.name}: {dataset.verdict}")
        for each in dataset.slices:
            best = max(each.baselines, key=lambda baseline: baseline.value - baseline.chance)
            typical = [baseline for baseline in each.baselines if "typical" in baseline.name]
            print(f"  {each.question:10} {each.questions:5}  best: {best.name}, {best}", *typical)


def check_labels(folder: Path) -> None:
    """Every type of question, in the bundled recipe's houses."""
    every_type = f"{{kind: spatial_questions, questions: {[*TYPES]}, samples: {CHECKED}}}"
    overrides = [
        "splits={train: 1}",
        f"datasets=[{every_type}, {{kind: camera_motion, samples: 4000}}]",
    ]
    run = pipeline.run(
        pipeline.load_recipe("spatial", output=folder / "types", overrides=overrides)
    )
    loader = worldloom.Loader(run, 1, dataset="spatial_questions")
    samples, oracle = (
        sorted((row for [row] in loader), key=lambda row: row["scene"]),
        SpatialOracle(run),
    )
    problems = [(row["id"], problem) for row in samples if (problem := oracle.disagreement(row))]
    print(
        f"The oracle agrees with {len(samples) - len(problems):,} of {len(samples):,}.", *problems
    )
    show_audit(run.url)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(sys.argv[1] if sys.argv[1:] else scratch).absolute()
        measure_cost(folder)
        show_audit(str(folder / "run"))
        check_labels(folder)
