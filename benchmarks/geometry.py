"""Rendering depth and object ids on demand, against storing them as 16-bit PNG files.

python -m benchmarks.geometry
"""

import io
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

import worldloom
from benchmarks.runs import recipe_in
from worldloom import pipeline


def encoded(values: np.ndarray) -> bytes:
    Image.fromarray(values.astype(np.uint16)).save(file := io.BytesIO(), "png")
    return file.getvalue()


def epoch(loader: worldloom.Loader) -> tuple[float, list[dict]]:
    """CPU seconds, and the rows of the openings and the steps."""
    began = time.process_time()
    parts = [part for [episode] in loader for part in (episode, *episode["steps"])]
    return time.process_time() - began, parts


def main(folder: Path) -> None:
    views = {"kind": "views", "scenes": {"procedural": 8}, "instances_per_scene": 5}
    keys = {"splits": {"train": 1}, "curriculum": {"episodes": 40, "horizon": 16}}
    recipe = recipe_in(folder, environments={"houses": views}, agent="walkthrough", **keys)
    run = pipeline.run(pipeline.load_recipe(recipe))
    plain, _ = epoch(worldloom.Loader(run, 1, table="episodes"))
    loader = worldloom.Loader(run, 1, table="episodes", geometry=worldloom.Geometry())
    (cold, _), (warm, parts) = epoch(loader), epoch(loader)
    maps = [(part["geometry"]["depth"] * 1000, part["geometry"]["objects"] + 1) for part in parts]
    began = time.process_time()
    files = [encoded(values) for pair in maps for values in pair]
    encoding, began = time.process_time() - began, time.process_time()
    for data in files:
        np.asarray(Image.open(io.BytesIO(data)))
    decoding, each = time.process_time() - began, 1000 / len(parts)
    frames = run.status()["tables"]["frames"]
    print(f"{len(parts)} views of 256×256, in CPU ms a view")
    print(f"on demand: {(warm - plain) * each:.1f}; {(cold - plain) * each:.1f} in the first epoch")
    print(f"stored: {decoding * each:.1f} to decode, and {encoding * each:.1f} to encode")
    size = sum(map(len, files)) / len(parts) / (frames["bytes"] / frames["rows"])
    print(f"stored: {size:.1f} times a frame's bytes")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
