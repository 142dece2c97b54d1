"""Whether the one-turn view choices can be answered from what they show, and in no other way.

    python -m benchmarks.shortcuts [FOLDER]

Makes 2,000 samples of each kind in generated houses and on a scan, and scores the baselines of
`worldloom audit` and an oracle on them. With a folder, the runs are kept there.
"""

import sys
import tempfile
from pathlib import Path

import worldloom
from benchmarks.oracle import Oracle
from benchmarks.runs import SCENES, recipe_in
from worldloom import Run, pipeline

SAMPLES, SIZE = 2000, 64
MOST_ABOVE_CHANCE = 0.03
SOURCES = {"houses": {"procedural": 20}, "living_room": {"path": str(SCENES / "living_room.ply")}}
DATASETS = [
    {"kind": kind, "name": f"{kind}_{level}", "distractors": level, **settings}
    for kind, settings in (
        ("path_to_view", {}),
        ("view_to_path", {}),
        ("view_distance", {"format": "choice"}),
    )
    for level in ("easy", "hard")
]


def make_run(folder: Path, name: str) -> Run:
    views = {"kind": "views", "scenes": SOURCES[name], "image": {"size": SIZE}}
    recipe = recipe_in(
        folder,
        name,
        environments={"views": views | {"instances_per_scene": 20 if name == "houses" else 200}},
        splits={"train": 1},
        curriculum={"episodes": 600, "horizon": 12},
        datasets=[dataset | {"samples": SAMPLES} for dataset in DATASETS],
        engine={"kind": "local", "workers": 1},
    )
    return pipeline.run(pipeline.load_recipe(recipe))


def measure(run: Run, name: str) -> bool:
    """Prints a line for each dataset, and returns whether all meet the targets."""
    oracle, meets_targets = Oracle(run), True
    for dataset in pipeline.audit(run.url).datasets:
        best = max(dataset.slices[0].baselines, key=lambda baseline: baseline.value)
        loader = worldloom.Loader(run.url, 1, dataset=dataset.name)
        right = [oracle.answer(sample) == sample["answer"] for [sample] in loader]
        print(
            f"{name:12} {dataset.name:19} {dataset.samples:7,} {sum(right) / len(right):7.2%}   "
            f"{best}: {best.name}",
            flush=True,
        )
        is_hard_to_game = best.value - best.chance <= MOST_ABOVE_CHANCE
        meets_targets &= is_hard_to_game and all(right) and dataset.samples == SAMPLES
    return meets_targets


def main(folder: Path) -> None:
    print("scenes       dataset             samples  oracle   best baseline")
    if not all([measure(make_run(folder, name), name) for name in SOURCES]):  # noqa: C419
        sys.exit("missed a target")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch).absolute())
