"""The graph stage on one scene, closure and storage included, at two sizes.

    python -m benchmarks.graph

Random walks of 20 turns make the transitions. They draw no pictures, and are not timed.
"""

import functools
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.runs import measured_run, recipe_in
from worldloom import pipeline
from worldloom.core.observations import Drawing
from worldloom.generators.views.generator import Views
from worldloom.generators.views.scene import ViewScene
from worldloom.render.images import encode_image

SIZES = (100_000, 1_000_000)
WALK = 20
BLANK = Drawing(encode_image(np.zeros((1, 1, 3), np.uint8), "png"))


class BlindScene(ViewScene):
    def __init__(self, *arguments) -> None:
        super().__init__(*arguments)
        self.camera.draw = lambda pose: BLANK


class Blind(Views):
    scene_class = BlindScene


def measure(transitions: int, folder: Path) -> tuple[float, float, dict]:
    room = {"kind": "benchmarks.graph:Blind", "scenes": {"procedural": 1}, "image": {"size": 32}}
    recipe = functools.partial(
        recipe_in,
        folder,
        environments={"room": room | {"instances_per_scene": 200}},
        agent="random",
        # The last turn of an episode is its answer, which moves nothing.
        curriculum={"episodes": transitions // WALK, "horizon": WALK + 1, "turns_per_task": 50_000},
    )
    pipeline.run(pipeline.load_recipe(recipe()), until="explore")
    cost = measured_run(recipe(engine="tests.runs:InProcess"), until="graph")
    return cost.seconds, cost.driver_mib, cost.status["rounds"][0]["metrics"]


def main() -> None:
    print("transitions      nodes   observed   inferred   CPU s   peak MiB")
    times = []
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            seconds, mib, made = measure(size, Path(folder))
        times.append(seconds)
        counts = (size, made["nodes"], made["observed_edges"], made["inferred_edges"])
        print(*(f"{count:>10,}" for count in counts), f"{seconds:8.1f} {mib:10.0f}")
    print(f"Ten times the transitions take {times[1] / times[0]:.1f}× the time.")


if __name__ == "__main__":
    main()
