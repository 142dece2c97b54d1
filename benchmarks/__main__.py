"""Runs every benchmark, each in a process of its own, or those that are named.

python -m benchmarks [NAME ...]
"""

import subprocess
import sys

# The other modules here only serve these.
NAMES = (
    *("render", "whole_job", "memory", "growth", "graph", "frontier", "leaks", "shortcuts"),
    *("grids", "experts", "exam", "rewards", "curricula", "estimates", "update_rules"),
    *("sizing", "scale", "engines", "slots", "serve", "loader", "long_episodes"),
    *("spatial", "geometry", "overlap", "transfers", "copying"),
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
