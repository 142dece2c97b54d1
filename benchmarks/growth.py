"""What ten times the scenes, episodes or rounds cost, in CPU time and in a worker's memory.

    python -m benchmarks.growth [RECIPE ...] [--axes AXIS ...] [--start TIMES]

Costs that do not grow would flatter a ratio, so they are left out. The driver and its one worker
first make a small run of the same recipe, which pays for their start, their imports and compiled
code. Ten times the scenes get ten times the episodes and samples too. Ten times the episodes get
ten times the samples; there, and for rounds, making the scenes is not counted.
"""

import argparse
import multiprocessing
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

from benchmarks.runs import peak_mib, recipe_in
from worldloom import pipeline
from worldloom.engines.engine import Engine
from worldloom.engines.pool import WorkerPool

MOST_TIME, MOST_MEMORY = 12, 1.2  # for ten times the work; "flat" is as for the Loader


class Size(NamedTuple):
    scenes: int
    episodes: int  # in each round, with half as many samples
    rounds: int

    def grown(self, axis: str, times: int) -> "Size":
        names = ("scenes", "episodes") if axis == "scenes" else (axis,)
        return self._replace(**{name: times * getattr(self, name) for name in names})


class Recipe(NamedTuple):
    environment: dict
    datasets: tuple[str, ...]
    size: Size


RECIPES = {
    "views": Recipe(
        {"kind": "views", "image": {"size": 128}, "instances_per_scene": 10},
        ("path_to_view", "view_planning"),
        Size(scenes=2, episodes=100, rounds=2),
    ),
    "sokoban": Recipe(
        {"kind": "sokoban"}, ("path_to_view", "transition_prediction"), Size(100, 500, 2)
    ),
}


class Cost(NamedTuple):
    generating: float  # CPU seconds, of the driver and the worker
    rounds: float
    worker_mib: float
    driver_mib: float
    digest: str

    def seconds(self, axis: str) -> float:
        return self.rounds + self.generating * (axis == "scenes")


_pool = WorkerPool(size=1, attempts=1)


class Lasting(Engine):
    """One worker for all runs of this process."""

    workers: int = 1

    def start(self, workload):
        return nullcontext(_pool)


def run(recipe: Recipe, size: Size, folder: str, seed: int, until: str | None = None):
    samples = size.episodes // 2 // len(recipe.datasets)
    path = recipe_in(
        Path(folder),
        name=f"seed-{seed}",
        seed=seed,
        environments={"world": recipe.environment | {"scenes": {"procedural": size.scenes}}},
        splits={"train": 1},
        agent="frontier",
        curriculum={"rounds": size.rounds, "episodes": size.episodes, "group": 2, "horizon": 10},
        datasets=[{"kind": kind, "samples": samples} for kind in recipe.datasets],
        engine=f"{__name__}:Lasting",
    )
    return pipeline.run(pipeline.load_recipe(path), until=until)


def in_worker(call):
    [(_, result)] = _pool.map([call], deadline=60)
    return result


def clock() -> float:
    return time.process_time() + in_worker(time.process_time)


def measure(recipe: Recipe, size: Size) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        run(recipe, Size(scenes=1, episodes=20, rounds=1), folder, seed=0)
        started = clock()
        run(recipe, size, folder, seed=1, until="generate")
        generated = clock()
        digest = run(recipe, size, folder, seed=1).digest
        seconds = generated - started, clock() - generated
    cost = Cost(*seconds, in_worker(peak_mib), peak_mib(), digest)
    _pool.close()
    return cost


def measure_afresh(recipe: Recipe, size: Size) -> Cost:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(measure, recipe, size).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipes", nargs="*", default=list(RECIPES))
    parser.add_argument("--axes", nargs="+", choices=Size._fields, default=Size._fields)
    parser.add_argument("--start", type=int, default=1, help="begin at this many times the scenes")
    options, is_met = parser.parse_args(), True
    print("recipe   ten times the     CPU s              worker MiB        driver MiB   digest")
    for name in options.recipes:
        recipe, small, large = RECIPES[name], [], {}
        size = recipe.size.grown("scenes", options.start)
        for axis in options.axes:  # the small run is the noisier, so it is repeated in between
            small.append(measure_afresh(recipe, size))
            large[axis] = measure_afresh(recipe, size.grown(axis, 10))
        worker = statistics.median(cost.worker_mib for cost in small)
        for axis, cost in large.items():
            seconds = statistics.median(cost.seconds(axis) for cost in small)
            slower, larger = cost.seconds(axis) / seconds, cost.worker_mib / worker
            is_met &= slower <= MOST_TIME and larger <= MOST_MEMORY
            print(
                f"{name:8} {axis:12} {seconds:5.2f} → {cost.seconds(axis):5.1f} {slower:4.1f}×   "
                f"{worker:4.0f} → {cost.worker_mib:4.0f} {larger - 1:+4.0%}   "
                f"{small[0].driver_mib:4.0f} → {cost.driver_mib:4.0f}   {cost.digest}",
                flush=True,
            )
    if not is_met:
        sys.exit(f"missed a target: {MOST_TIME}× the time, or {MOST_MEMORY - 1:.0%} more memory")


if __name__ == "__main__":
    from benchmarks import growth  # the worker must find this module's functions by their names

    growth.main()
