"""Runs every benchmark, each in a process of its own, or those that are named.

python -m benchmarks [NAME ...]
"""

import subprocess
import sys

NAMES = (
    *("render", "memory", "graph", "frontier", "leaks", "grids", "experts", "exam", "rewards"),
    *("sizing", "scale", "engines", "slots", "loader"),
)


def main(names: list[str]) -> None:
    failed = []
    for name in names or NAMES:
        print(f"\n=== {name}", flush=True)
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode:
            failed.append(name)
    if failed:
        sys.exit(f"These failed or missed a target: {', '.join(failed)}")


main(sys.argv[1:])
