"""The rates from which docs/guides/kubernetes.md sizes a job: 512×512 views of procedural houses.

python -m benchmarks.sizing
"""

import tempfile
from pathlib import Path

from benchmarks.runs import Cost, measured_run, recipe_in

ROOMS = {"kind": "views", "scenes": {"procedural": 8}, "image": {"size": 512}}


def stages(folder: Path, episodes: int) -> dict[str, Cost]:
    recipe = recipe_in(
        folder,
        environments={"rooms": ROOMS},
        curriculum={"episodes": episodes, "horizon": 20},
        datasets=[{"kind": "view_planning", "samples": episodes}],
        engine={"kind": "local", "workers": 1},
    )
    return {stage: measured_run(recipe, stage) for stage in ("generate", "graph", "distill")}


def report(episodes: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        costs = stages(Path(folder), episodes)
        tables = costs["distill"].status["tables"]
        size = {name: table["bytes"] for name, table in tables.items()}
    rows = {name: table["rows"] for name, table in tables.items()}
    frames, samples = rows["frames"], rows["samples"]
    print(f"{rows['episodes']:,} episodes, {rows['steps']:,} turns, {frames:,} frames")
    print(f"  generate, CPU s a scene           {costs['generate'].seconds / rows['scenes']:8.2f}")
    print(f"  explore and graph, CPU s a frame  {costs['graph'].seconds / frames:8.4f}")
    print(f"  distill, CPU s a sample           {costs['distill'].seconds / samples:8.4f}")
    print(f"  kB a frame                        {size['frames'] / frames / 1e3:8.1f}")
    print(f"  kB a sample                       {size['samples'] / samples / 1e3:8.1f}")
    print(f"  peak MiB of a worker              {max(c.worker_mib for c in costs.values()):8.0f}")
    print(f"  peak MiB of the driver            {max(c.driver_mib for c in costs.values()):8.0f}")


def main() -> None:
    for episodes in (60, 600):
        report(episodes)


if __name__ == "__main__":
    main()
