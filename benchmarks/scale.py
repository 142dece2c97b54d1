"""The driver's memory and the speed of `status`, with a million scenes and 100,000 shards.

    python -m benchmarks.scale

The real driver plans, cuts and commits every stage. Only the tasks are simulated: each gives a
record of the shards that it would have written. The last round is a resume, in a new process.
"""

import hashlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import pyarrow as pa

from benchmarks.runs import measured_run, recipe_in
from tests.isolation import isolate
from worldloom.engines.engine import Engine, Workload
from worldloom.pipeline.stages.distill.stage import Distill
from worldloom.pipeline.stages.explore.stage import Explore
from worldloom.pipeline.stages.generate.stage import DrawScenes, WriteBlock
from worldloom.pipeline.stages.graph import BuildGraphs
from worldloom.pipeline.work.item import WorkItem
from worldloom.storage.log import Log
from worldloom.storage.records import Block, Shard, WorkRecord
from worldloom.storage.shards import ShardWriter

SCENES, SHARDS, ROUNDS = 1_000_000, 100_000, 5
MOST_MIB, MOST_SECONDS = 1024, 5.0


class Simulated(Engine):
    def start(self, workload: Workload) -> Any:
        return nullcontext(self)

    def map(
        self, calls: Sequence[Any], deadline: float, stage: str = "", most: int | None = None
    ) -> Iterator[Any]:
        for position, call in enumerate(calls):
            yield position, _record(call.task, call.root, call.path)


def _record(task: WorkItem, root: str, path: str) -> WorkRecord:
    if isinstance(task, DrawScenes):  # the driver reads these to choose scenes, so they must exist
        names = [f"{number:012x}" for number in task.numbers]
        nowhere = Block(id="", environment="", split="train", scenes=0, instances=0)
        writer = ShardWriter(root, nowhere, 0)
        writer.write("drafts", pa.table({"name": names, "split_key": names, "spec": names}))
        return WorkRecord(shards=writer.close())
    if isinstance(task, WriteBlock):
        block = task.block.model_copy(update={"instances": 4 * task.block.scenes})
        return WorkRecord(shards=_shards(path, block, 0, "scenes", "instances"), blocks=[block])
    assert isinstance(task, Explore | BuildGraphs | Distill)
    block, round = task.scenes.block, task.round
    if isinstance(task, Explore):
        counts = {f"episodes/{block.environment}/{block.split}": task.episodes}
        shards = _shards(path, block, round, "episodes", "steps", "found_nodes")
        return WorkRecord(shards=shards, counts=counts)
    if isinstance(task, BuildGraphs):
        tables = ("node_index", "edge_index", "nodes", "edges", "graphs")
        totals = {"nodes": 8000, "observed_edges": 20_000, "inferred_edges": 0, "coverage": 400}
        return WorkRecord(shards=_shards(path, block, round, *tables), totals={block.id: totals})
    counts = {f"samples/{dataset.name}/{block.split}": count for dataset, count in task.orders}
    return WorkRecord(shards=_shards(path, block, round, "samples", "sample_index"), counts=counts)


def _shards(task: str, block: Block, round: int, *tables: str) -> list[Shard]:
    labels = {"block": block.id, "environment": block.environment, "split": block.split}
    checksums = {table: hashlib.sha256(f"{task} {table}".encode()).hexdigest() for table in tables}
    return [
        Shard(
            table=table,
            path=f"data/{table}/{checksum[:32]}.parquet",
            sha256=checksum,
            digest=checksum[32:48],
            bytes=1 << 20,
            rows=1000,
            round=round,
            **labels,
        )
        for table, checksum in checksums.items()
    ]


def _recipe(folder: Path, rounds: int) -> Path:
    return recipe_in(
        folder,
        environments={"lakes": {"kind": "frozenlake", "scenes": {"procedural": SCENES}}},
        curriculum={"rounds": rounds, "episodes": SCENES, "horizon": {"kind": "fixed", "turns": 5}},
        datasets=[{"kind": "path_to_view", "samples": SCENES}],
        engine="benchmarks.scale:Simulated",
    )


def _status_seconds(run: Path) -> tuple[float, float]:
    """On the clock, and of CPU."""
    began, used = time.monotonic(), sum(os.times()[2:4])
    command = [sys.executable, "-m", "worldloom", "status", str(run), "--json"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.monotonic() - began, sum(os.times()[2:4]) - used


def main() -> None:
    isolate()
    with tempfile.TemporaryDirectory() as scratch:
        folder, peaks = Path(scratch), []
        for title, rounds in (("from the start", ROUNDS), ("resumed for one more", ROUNDS + 1)):
            cost = measured_run(_recipe(folder, rounds))
            peaks.append(cost.driver_mib)
            print(f"{title}: {cost.driver_mib:,.0f} MiB at most, {cost.seconds:.0f} CPU s")
        log, (seconds, cpu) = Log.open(str(folder / "run")), _status_seconds(folder / "run")
    scenes = sum(block.scenes for block in log.blocks.values())
    shards = sum(len(manifest.shards) for manifest in log.manifests)
    assert scenes == SCENES and shards >= SHARDS, (scenes, shards)
    print(f"{scenes:,} scenes in {len(log.blocks):,} blocks, {shards:,} shard records")
    for figure, target, met in (
        (f"driver: {max(peaks):,.0f} MiB", f"{MOST_MIB:,}", max(peaks) < MOST_MIB),
        (
            f"status: {seconds:.1f} s, {cpu:.1f} of CPU",
            f"{MOST_SECONDS:g}",
            seconds <= MOST_SECONDS,
        ),
    ):
        print(f"{figure} (target {target}: {'met' if met else 'MISSED'})")


if __name__ == "__main__":
    main()
