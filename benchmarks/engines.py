"""What Ray, Beam and a second worker cost, against the local engine on one job.

    python -m benchmarks.engines [--seconds 120]

The job grows until two local workers need that long. Each figure is of a whole `worldloom run`,
with the start of Ray, and with the CPU time of every process below the driver.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.runs import recipe_in
from tests.isolation import isolate

MOST_TIME, MOST_CPU = 1.15, 1.1
LONG_ENOUGH = 120  # seconds; the targets are for such jobs
FIRST_EPISODES = 48
SECONDS_BETWEEN_LOOKS = 0.25  # a process's CPU time after the last look at it is missed


class Timing(NamedTuple):
    wall: float
    cpu: float
    digest: str


def timed(episodes: int, engine: str, workers: int) -> Timing:
    with tempfile.TemporaryDirectory() as folder:
        recipe = recipe_in(
            Path(folder),
            environments={
                "rooms": {"kind": "views", "scenes": {"procedural": 12}, "image": {"size": 256}}
            },
            curriculum={"rounds": 3, "episodes": episodes},
            datasets=[{"kind": "path_to_view", "samples": episodes}],
            engine={"kind": engine, "workers": workers},
        )
        began = time.monotonic()
        cpu = _cpu_seconds_of([sys.executable, "-m", "worldloom", "run", str(recipe)])
        wall = time.monotonic() - began
        return Timing(wall, cpu, json.loads(Path(folder, "run/run.json").read_text())["digest"])


def _cpu_seconds_of(command: list[str]) -> float:
    """By looking, since Ray's processes are not waited for and so are in nobody's totals."""
    used: dict[psutil.Process, float] = {}
    with tempfile.TemporaryFile("w+") as output:
        driver = psutil.Popen(command, stdout=output, stderr=output)
        while driver.poll() is None:
            for process in (driver, *_descendants(driver)):
                with suppress(psutil.Error):
                    used[process] = sum(process.cpu_times()[:2])
            time.sleep(SECONDS_BETWEEN_LOOKS)
        if driver.returncode:
            output.seek(0)
            raise subprocess.SubprocessError(output.read())
    return sum(used.values())


def _descendants(process: psutil.Process) -> list[psutil.Process]:
    with suppress(psutil.Error):
        return process.children(recursive=True)
    return []


def _sized_job(seconds: float) -> tuple[int, Timing]:
    timed(FIRST_EPISODES, "local", 2)  # compiles, and warms the caches
    episodes = FIRST_EPISODES
    while (timing := timed(episodes, "local", 2)).wall < seconds:
        episodes = math.ceil(episodes * 1.5 * seconds / timing.wall)
    return episodes, timing


def main(arguments: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seconds", type=float, default=LONG_ENOUGH, help="the job's least length")
    seconds = parser.parse_args(arguments).seconds
    isolate()
    episodes, local = _sized_job(seconds)
    ray, beam = timed(episodes, "ray", 2), timed(episodes, "beam", 2)
    alone = timed(episodes, "local", 1)
    assert local.digest == ray.digest == beam.digest == alone.digest
    print(f"3 rounds of {episodes:,} episodes in 12 houses\n")
    print(f"{'engine':8}{'workers':>8}{'wall s':>9}{'CPU s':>9}")
    rows = (("local", 1, alone), ("local", 2, local), ("ray", 2, ray), ("beam", 2, beam))
    for name, workers, timing in rows:
        print(f"{name:8}{workers:8}{timing.wall:9.1f}{timing.cpu:9.1f}")
    print()
    for what, ratio, target in (
        ("Ray's time over local's", ray.wall / local.wall, MOST_TIME),
        ("Beam's time over local's", beam.wall / local.wall, MOST_TIME),
        ("two workers' CPU time over one's", local.cpu / alone.cpu, MOST_CPU),
    ):
        verdict = "met" if ratio <= target else "MISSED"
        verdict = verdict if local.wall >= LONG_ENOUGH else "this job is too short to tell"
        print(f"{what}: {ratio:.2f} (target {target}: {verdict})")


if __name__ == "__main__":
    main(sys.argv[1:])
