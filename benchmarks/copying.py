"""A derived run of 100 rounds is copied, its sources are deleted, and the copy is verified.

python -m benchmarks.copying
"""

import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from tests.runs import LAKES, make_run
from worldloom import pipeline


def describe(name: str, folder: Path) -> int:
    sizes = [path.stat().st_size for path in folder.rglob("*.parquet")]
    files = sum(path.is_file() for path in folder.rglob("*"))
    print(f"{name}: {files:,} files, and a median shard of {statistics.median(sizes) / 1e3:.0f} kB")
    return files


def main(folder: Path) -> None:
    source = make_run(folder, "source", environments={"lakes": LAKES})
    keys = {"from": [source.url], "agent": "expert", "datasets": ["filtered_bc"]}
    run = make_run(folder, "derived", curriculum={"rounds": 100, "episodes": 20}, **keys)
    before, start = describe("The run", Path(run.url)), time.perf_counter()
    copy = pipeline.copy(run, folder / "copy")
    seconds = time.perf_counter() - start
    for name in ("source", "derived"):
        shutil.rmtree(folder / name)
    print(f"{describe('The copy', Path(copy.url)) / before:.1%} of the files, in {seconds:.0f} s")
    if not pipeline.verify(copy).verified or copy.digest != run.digest:
        sys.exit("the copy does not verify, or differs")
    print("It verifies, and has the run's digest.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
