"""Memory and time of `filtered_bc`, whose samples hold every turn's whole context.

python -m benchmarks.long_episodes
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow.compute as pc

import worldloom
from benchmarks.runs import measured_run, recipe_in

LAKE = {"kind": "frozenlake", "scenes": {"procedural": 1}, "size": 20, "ice": 1, "slip": 0}
MOST_MIB = 1024


def main() -> None:
    print("episodes   samples   messages   run CPU s   worker MiB   verify CPU s")
    peaks = []
    for episodes in (16, 40):
        with tempfile.TemporaryDirectory() as folder:
            recipe = recipe_in(
                Path(folder),
                environments={"lake": LAKE | {"actions_per_turn": 1}},
                splits={"train": 1},
                agent="random",
                curriculum={"episodes": episodes, "horizon": 1000},
                datasets=["filtered_bc"],
                engine={"kind": "local", "workers": 1},
            )
            cost = measured_run(recipe)
            samples = worldloom.open(cost.status["url"]).table("samples")
            last_replies = samples.to_table(columns=["loss_from"])["loss_from"]
            messages = pc.sum(last_replies).as_py() + len(last_replies)
            print(
                f"{episodes:8} {len(last_replies):9,} {messages:10,} {cost.seconds:11.1f} "
                f"{cost.worker_mib:12.0f} {_verify_seconds(cost.status['url']):14.1f}"
            )
        peaks.append(cost.worker_mib)
    if max(peaks) > MOST_MIB:
        sys.exit(f"a worker took more than {MOST_MIB} MiB")


def _verify_seconds(run: str) -> float:
    command = [sys.executable, "-m", "worldloom", "verify", run, "--workers", "1"]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


if __name__ == "__main__":
    main()
