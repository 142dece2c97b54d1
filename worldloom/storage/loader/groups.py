"""Reading single row groups of shards, with every byte checked before it is parsed.

A manifest holds the hash of a shard's footer, and the footer holds the hash of each row group.
"""

import io
import json
import re
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from worldloom.core.errors import CorruptRunError
from worldloom.core.seeds import content_hash
from worldloom.storage.files import Store
from worldloom.storage.loader.cache import DiskCache, memory_cache
from worldloom.storage.records import Shard
from worldloom.storage.shards import GROUPS_KEY, completed

_FOOTER_MEMORY = 64 << 20
_PARSED = 8  # about how many times larger a footer is in memory


class _Footer(NamedTuple):
    metadata: pq.FileMetaData
    groups: list[tuple[int, int, str]]  # the start, stop and hash of each
    size: int


def group_rows(shard: Shard) -> int:
    return shard.group_rows or shard.rows


def group_count(shard: Shard) -> int:
    return -(-shard.rows // group_rows(shard))


class GroupReader:
    def __init__(self, cache: DiskCache | None) -> None:
        self._cache = cache
        self._footers: Callable[..., _Footer] = memory_cache(_FOOTER_MEMORY, attrgetter("size"))

    def read(self, shard: Shard, group: int, columns: Sequence[str] | None = None) -> pa.Table:
        return completed(shard, self._read(shard, group, columns), columns)

    def take(self, shard: Shard, rows: np.ndarray, columns: Sequence[str] | None) -> pa.Table:
        """Some rows of a shard, in the order given."""
        groups, within = np.divmod(rows, group_rows(shard))
        needed, which = np.unique(groups, return_inverse=True)
        # Only a shard's last group is short, so the others keep their spacing when put together.
        read = pa.concat_tables(self.read(shard, int(group), columns) for group in needed)
        return read.take(which * group_rows(shard) + within)

    def _read(self, shard: Shard, group: int, columns: Sequence[str] | None) -> pa.Table:
        try:
            if shard.group_rows is None:
                data = self._fetch(shard, 0, shard.bytes, shard.sha256[:32])
                return pq.ParquetFile(pa.BufferReader(data)).read(columns, use_threads=False)
            footer = self._footers(shard.url, lambda: self._read_footer(shard))
            start, stop, checksum = footer.groups[group]
            part = _Part(self._fetch(shard, start, stop, checksum), start, shard.bytes)
            parquet = pq.ParquetFile(part, metadata=footer.metadata, pre_buffer=False)
            return parquet.read_row_group(group, columns, use_threads=False)
        except (pa.ArrowException, OSError, LookupError, ValueError) as error:
            raise CorruptRunError(f"shard {shard.url} cannot be read: {error}") from error

    def _read_footer(self, shard: Shard) -> _Footer:
        data = self._fetch(shard, shard.bytes - shard.footer_bytes, shard.bytes, shard.footer_hash)
        metadata = pq.ParquetFile(pa.BufferReader(data)).metadata
        return _Footer(metadata, json.loads(metadata.metadata[GROUPS_KEY]), _PARSED * len(data))

    def _fetch(self, shard: Shard, start: int, stop: int, checksum: str) -> bytes:
        def download() -> bytes:
            store = Store(shard.root)
            try:
                data = store.read_range(shard.path, start, stop)
            except FileNotFoundError:
                raise CorruptRunError(f"shard {shard.url} is missing") from None
            if len(data) < stop - start:
                raise CorruptRunError(
                    f"shard {shard.url} is truncated: it has {store.size(shard.path):,} bytes, "
                    f"not {shard.bytes:,}"
                )
            if content_hash(data) != checksum:
                raise CorruptRunError(f"shard {shard.url} does not match its checksum")
            return data

        if not re.fullmatch("[0-9a-f]{32}", checksum):  # it is about to name a file in the cache
            raise CorruptRunError(f"shard {shard.url} has a malformed checksum")
        return self._cache.get(checksum, download) if self._cache else download()


class _Part(io.RawIOBase):
    """A file of which only one stretch is at hand."""

    def __init__(self, data: bytes, start: int, file_size: int) -> None:
        self._data, self._start, self._size = memoryview(data), start, file_size
        self._position = 0

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int = -1) -> memoryview:
        first = self._position - self._start
        self._position += size
        return self._data[first : first + size]
