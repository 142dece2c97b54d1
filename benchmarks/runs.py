"""Running recipes for benchmarks."""

import json
import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from worldloom import pipeline

SCENES = Path(__file__).resolve().parents[2] / "shared" / "data" / "scenes"
MESHES = (SCENES / "living_room.ply", SCENES / "small_house.glb")


class Cost(NamedTuple):
    seconds: float  # of CPU, the workers' included and the driver's imports not
    driver_mib: float
    worker_mib: float  # of the largest
    status: dict


def recipe_in(folder: Path, name: str = "run", **keys) -> Path:
    path = folder / f"{name}.yaml"
    path.write_text(json.dumps({"output": str(folder / name), **keys}))
    return path


def measured_run(recipe: Path, until: str | None = None) -> Cost:
    """Run in a new process, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measure, recipe, until).result()


def peak_mib() -> float:
    """This process's own. A new one starts with its parent's `ru_maxrss`, which /proc does not."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1024


def _measure(recipe: Path, until: str | None) -> Cost:
    loaded, run = pipeline.load_recipe(recipe), pipeline.run
    before = _cpu_seconds()
    status = run(loaded, until=until).status()
    workers = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    return Cost(_cpu_seconds() - before, peak_mib(), workers / 1024, status)


def _cpu_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)
