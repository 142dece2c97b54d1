"""Peak memory and CPU time of whole 512×512 runs.

python -m benchmarks.memory
"""

import tempfile
from pathlib import Path

from benchmarks.runs import SCENES, measured_run, recipe_in

SOURCES = {
    "living_room.ply": {"path": str(SCENES / "living_room.ply")},
    "small_house.glb": {"path": str(SCENES / "small_house.glb")},
    "12 procedural": {"procedural": 12},
}
KINDS = ("path_to_view", "view_to_path", "view_planning")


def main() -> None:
    print("scenes             frames   samples   CPU s   worker MiB   driver MiB")
    for name, scenes in SOURCES.items():
        with tempfile.TemporaryDirectory() as folder:
            recipe = recipe_in(
                Path(folder),
                environments={"views": {"kind": "views", "scenes": scenes, "image": {"size": 512}}},
                curriculum={"rounds": 2, "episodes": 300},
                datasets=[{"kind": kind, "samples": 500} for kind in KINDS],
            )
            cost = measured_run(recipe)
        frames, samples = (cost.status["tables"][table]["rows"] for table in ("frames", "samples"))
        print(
            f"{name:16} {frames:8,} {samples:9,} {cost.seconds:7.1f} "
            f"{cost.worker_mib:12.0f} {cost.driver_mib:12.0f}"
        )


if __name__ == "__main__":
    main()
