"""Finding a few rows in large shards, with one row group in memory at a time."""

from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from worldloom.core.settings import Json
from worldloom.report.choosing import grouped
from worldloom.storage.log import Log
from worldloom.storage.records import Shard
from worldloom.storage.shards import read_rows
from worldloom.storage.tables import SCHEMAS


def positions_of(shard: Shard, column: str, values: Collection[str]) -> np.ndarray:
    """The numbers of the rows that hold one of the values."""
    wanted = pa.array(values, pa.string())
    found = [pc.is_in(part[column], wanted).to_numpy() for part in read_rows(shard, [column])]
    return np.flatnonzero(np.concatenate(found))


def rows_at(
    shard: Shard, positions: Sequence[int] | np.ndarray, columns: Sequence[str] | None = None
) -> Iterator[Json]:
    """In stored order, whatever the order of the positions."""
    if len(positions):
        for part in read_rows(shard, columns or SCHEMAS[shard.table].names, list(positions)):
            yield from part.to_pylist()


def rows_with(shards: Iterable[Shard], column: str, values: Collection[str]) -> Iterator[Json]:
    for shard in shards if values else ():
        yield from rows_at(shard, positions_of(shard, column, values))


def find_frames(log: Log, block: str, frames: Iterable[str]) -> Iterator[tuple[str, bytes]]:
    """Frames and their bytes. The index lacks those that no graph has taken in yet."""
    missing = set(frames)
    shards = {shard.path: shard for shard in log.shards("frames", block)}

    def places() -> Iterator[tuple[Shard, Sequence[int] | np.ndarray]]:
        indexed = rows_with(log.shards("frame_index", block), "frame", missing)
        for rows in grouped(indexed, lambda row: row["shard"]):
            if rows[0]["shard"] in shards:
                yield shards[rows[0]["shard"]], [row["row"] for row in rows]
        for shard in reversed(shards.values()):
            if missing:
                yield shard, positions_of(shard, "frame", missing)

    for shard, positions in places():
        for row in rows_at(shard, positions, ["frame", "bytes"]):
            missing.discard(row["frame"])
            yield row["frame"], row["bytes"]
