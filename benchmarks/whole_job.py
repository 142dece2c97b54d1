"""Stored frames per CPU second of a whole 512×512 run, against a bare loop of llvmpipe and JPEG.

    python -m benchmarks.whole_job [MESH ...]

The run is charged for its driver and its worker: the worker's start, the mesh, tasks, episodes,
graphs, samples and storage. The loop is charged only for drawing and encoding a sample of the run's
own poses, and reads back no depth.
"""

import io
import json
import random
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

import worldloom
from benchmarks.render import Llvmpipe, read_mesh
from benchmarks.runs import MESHES, measured_run, recipe_in
from worldloom.render.camera import VIEWSUITE_INTRINSICS, pose_matrix

TARGET = 2.0
SIZE, QUALITY = 512, 85
EPISODES, SAMPLES, POSES = 1000, 500, 400
KINDS = ("path_to_view", "view_to_path", "view_planning")


def job(path: Path) -> dict:
    image = {"size": SIZE, "quality": QUALITY}
    return {
        "environments": {"views": {"kind": "views", "scenes": {"path": str(path)}, "image": image}},
        "curriculum": {"rounds": 2, "episodes": EPISODES},
        "datasets": [{"kind": kind, "samples": SAMPLES} for kind in KINDS],
        "engine": {"kind": "local", "workers": 1},
    }


def bare_loop(path: Path, poses: list) -> float:
    """Frames per CPU second."""
    peer, lens = Llvmpipe(read_mesh(path)), VIEWSUITE_INTRINSICS.resized(SIZE, SIZE)
    cameras = [pose_matrix(pose) for pose in poses]
    peer.draw(cameras[0], lens)  # compiles its shaders
    start = time.process_time()
    for camera in cameras:
        picture = Image.frombuffer("RGBX", (SIZE, SIZE), peer.draw(camera, lens))
        picture.save(io.BytesIO(), "jpeg", quality=QUALITY)
    return len(cameras) / (time.process_time() - start)


def main(paths: list[Path]) -> None:
    print("scene              frames   samples   CPU s   frames per CPU s   bare loop   ratio")
    ratios = []
    for path in paths:
        with tempfile.TemporaryDirectory() as folder:
            cost = measured_run(recipe_in(Path(folder), **job(path.resolve())))
            nodes = worldloom.open(Path(folder) / "run").table("nodes").to_table().to_pylist()
        poses = [json.loads(node["state"])["pose"] for node in nodes if node["frame"]]
        theirs = bare_loop(path, random.Random(0).sample(poses, min(POSES, len(poses))))
        frames, samples = (cost.status["tables"][table]["rows"] for table in ("frames", "samples"))
        ratios.append(frames / cost.seconds / theirs)
        print(
            f"{path.name:16} {frames:8,} {samples:9,} {cost.seconds:7.1f} "
            f"{frames / cost.seconds:18.0f} {theirs:11.0f} {ratios[-1]:6.1f}×",
            flush=True,
        )
    if min(ratios) < TARGET:
        sys.exit(f"missed the target of {TARGET:g}×")


if __name__ == "__main__":
    main([Path(argument) for argument in sys.argv[1:]] or [*MESHES])
