"""Giving a block's drafted rows their images, and writing them."""

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from worldloom.core.errors import InputError, suggest
from worldloom.storage.frames import FrameSpool, read_frames
from worldloom.storage.records import Block, Counts, Shard, WorkRecord
from worldloom.storage.shards import SHARD_BYTES, ShardWriter
from worldloom.storage.tables import TABLES
from worldloom.supervision import Dataset
from worldloom.supervision.samples import Draft, image_cell

_OBJECT_BYTES = 200  # about what a small dict takes in memory, beside its text
_ITEM_BYTES = 16  # and what a list's item does


def write_drafts(
    root: str,
    block: Block,
    round: int,
    drafts: Sequence[tuple[Dataset, Iterable[Draft]]],
    frame_shards: Sequence[Shard],
) -> WorkRecord:
    """Drafts are taken a batch at a time, since one long episode's may not fit in memory."""
    labels = {"environment": block.environment, "split": block.split, "round": round}
    writers = [ShardWriter(root, block, round, dataset.name) for dataset, _ in drafts]
    counts: Counts = {f"samples/{dataset.name}/{block.split}": 0.0 for dataset, _ in drafts}
    shards: list[Shard] = []
    for batch in _batches(drafts):
        shown = {frame for _, draft, _ in batch for frame in draft.frames}
        with FrameSpool(read_frames(frame_shards, shown)) as frames:
            for number, (row, frame_ids), size in batch:
                while len(drafts) - len(writers) < number:  # the datasets before it are done
                    shards += writers.pop(0).close()
                dataset = drafts[number][0]
                images = [image_cell(frame, frames[frame]) for frame in frame_ids]
                size += sum(len(image["bytes"]) + _OBJECT_BYTES for image in images)
                writers[0].add(dataset.table, {**row, **labels, "images": images}, size)
                counts[f"samples/{dataset.name}/{block.split}"] += 1
    shards += [shard for writer in writers for shard in writer.close()]
    return WorkRecord(shards=shards, counts=counts)


def _batches(
    drafts: Sequence[tuple[Dataset, Iterable[Draft]]],
) -> Iterator[list[tuple[int, Draft, int]]]:
    """Each draft with its dataset's position and its size. The frames of a batch are read once."""
    batch, batch_bytes = [], 0
    for number, (dataset, dataset_drafts) in enumerate(drafts):
        for draft in dataset_drafts:
            check_columns(dataset.table, draft.row, f"the dataset '{dataset.name}'")
            size = size_in_memory(draft.row)
            batch.append((number, draft, size))
            batch_bytes += size + _ITEM_BYTES * len(draft.frames)
            if batch_bytes >= SHARD_BYTES:
                yield batch
                batch, batch_bytes = [], 0
    if batch:
        yield batch


def check_columns(table: str, row: Mapping[str, Any], author: str) -> None:
    """The shard writer would drop an unknown column, and store a misspelt one as null."""
    columns = _columns(table)
    for column, value in row.items():
        if column not in columns:
            problem = f"the column '{column}', which `{table}` lacks"
            raise _refusal(author, f"{problem}; {suggest(column, columns)}")
        if (fields := columns[column]) and isinstance(value, list | tuple):
            keys = set().union(*(item for item in value if isinstance(item, dict)))
            for key in keys - fields:
                problem = f"'{key}' in `{column}`, which has no such field"
                raise _refusal(author, f"{problem}; {suggest(key, fields)}")


def _refusal(author: str, problem: str) -> InputError:
    return InputError(f"{author} writes {problem}\nValues of your own belong in `details`.")


@functools.cache
def _columns(table: str) -> dict[str, set[str]]:
    """Each column, with the fields of its items if it is a list of structs."""
    items = {field.name: getattr(field.type, "value_type", None) for field in TABLES[table]}
    return {
        name: {field.name for field in item} if isinstance(item, pa.StructType) else set()
        for name, item in items.items()
    }


def size_in_memory(value: Any) -> int:
    """Roughly, in bytes of memory."""
    if isinstance(value, str | bytes):
        return len(value)
    if isinstance(value, dict):
        return _OBJECT_BYTES + sum(map(size_in_memory, value.values()))
    if isinstance(value, list | tuple) and value:
        is_flat = not isinstance(value[0], str | bytes | dict | list | tuple)
        return _ITEM_BYTES * len(value) + (0 if is_flat else sum(map(size_in_memory, value)))
    return 0
