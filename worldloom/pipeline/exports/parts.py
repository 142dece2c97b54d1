"""Cutting a stream of rows into files, so that no more than one file is ever in memory."""

import io
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import IO, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from worldloom.pipeline.exports.export import Export
from worldloom.storage.loader.rows import Row

# Readers hold a whole row group, and Arrow cannot read a nested column of 2 GiB in one.
_GROUP_BYTES = 8 << 20

T = TypeVar("T")


def write_parts(
    export: Export,
    split: str,
    suffix: str,
    items: Iterable[T],
    encode: Callable[[Iterator[T], IO[bytes]], None],
) -> None:
    """Write `split/part-00000.suffix` and so on. `encode` writes all the items that it is given."""
    remaining = iter(items)
    for number, first in enumerate(remaining):
        with io.BytesIO() as file:
            encode(_until_full(chain([first], remaining), file, export.file_bytes), file)
            export.destination.put(f"{split}/part-{number:05}.{suffix}", file.getvalue())


def write_parquet(export: Export, schema: pa.Schema, convert: Callable[[Row], list[Row]]) -> None:
    """Every split as Parquet, given the rows that each sample becomes."""

    for split in export.rows:
        write_rows(export, split, schema, chain.from_iterable(map(convert, export.samples(split))))


def write_rows(export: Export, split: str, schema: pa.Schema, rows: Iterable[Row]) -> None:
    def encode(groups: Iterator[pa.Table], file: IO[bytes]) -> None:
        with pq.ParquetWriter(file, schema, write_statistics=False) as writer:
            for group in groups:
                writer.write_table(group)

    groups = _groups(rows, min(_GROUP_BYTES, export.file_bytes))
    tables = (pa.Table.from_pylist(group, schema) for group in groups)
    write_parts(export, split, "parquet", tables, encode)


def _until_full(items: Iterator[T], file: IO[bytes], limit: int) -> Iterator[T]:
    for item in items:
        yield item
        if file.tell() >= limit:
            return


def _groups(rows: Iterable[Row], limit: int) -> Iterator[list[Row]]:
    group: list[Row] = []
    held = 0
    for row in rows:
        size = _size(row)
        if group and held + size > limit:
            yield group
            group, held = [], 0
        group.append(row)
        held += size
    if group:
        yield group


def _size(value: object) -> int:
    if isinstance(value, dict):
        return sum(map(_size, value.values()))
    if isinstance(value, list):
        return sum(map(_size, value))
    return len(value) if isinstance(value, str | bytes) else 8
