"""Finding the bytes of frames among a block's shards."""

import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from worldloom.core.errors import CorruptRunError
from worldloom.core.seeds import content_hash
from worldloom.storage.records import Shard
from worldloom.storage.shards import read_rows, read_table
from worldloom.storage.tables import SCHEMAS


def index_frames(shards: Iterable[Shard]) -> pa.Table:
    """Where each frame of some `frames` shards lies."""
    parts = [SCHEMAS["frame_index"].empty_table()]
    for shard in shards:
        frames = pa.concat_tables(read_rows(shard, ["frame"]))["frame"]
        columns = [frames, pa.repeat(shard.path, len(frames)), range(len(frames))]
        parts.append(
            pa.table(dict(zip(parts[0].column_names, columns, strict=True)), parts[0].schema)
        )
    return pa.concat_tables(parts)


def read_frames(shards: Sequence[Shard], wanted: Iterable[str]) -> Iterator[tuple[str, bytes]]:
    """Frames and their bytes, in stored order, from a block's `frame_index` and `frames`."""
    missing = set(wanted)
    if not missing:
        return
    index = read_table("frame_index", shards)
    index = index.filter(pc.is_in(index["frame"], pa.array(missing, pa.string())))
    rows = defaultdict(list)
    for path, row in zip(index["shard"].to_pylist(), index["row"].to_pylist(), strict=True):
        rows[path].append(row)
    for shard in (shard for shard in shards if shard.path in rows):
        for part in read_rows(shard, ["frame", "bytes"], rows[shard.path]):
            for frame, data in zip(*part.to_pydict().values(), strict=True):
                if content_hash(data) != frame:
                    raise CorruptRunError(f"frame {frame} in {shard.url} does not match its hash")
                missing.discard(frame)
                yield frame, data
    if missing:
        raise CorruptRunError(f"frame {min(missing)} is in no shard")


class FrameSpool:
    """Frames for use in any order. They are fetched once and wait on disk, so memory stays flat."""

    def __init__(self, frames: Iterable[tuple[str, bytes]]) -> None:
        self._file = tempfile.SpooledTemporaryFile(32 << 20)  # noqa: SIM115
        self._spans: dict[str, tuple[int, int]] = {}
        for frame, data in frames:
            self._spans[frame] = self._file.tell(), len(data)
            self._file.write(data)

    def __contains__(self, frame: str) -> bool:
        return frame in self._spans

    def __getitem__(self, frame: str) -> bytes:
        start, size = self._spans[frame]
        self._file.seek(start)
        return self._file.read(size)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._file.close()
