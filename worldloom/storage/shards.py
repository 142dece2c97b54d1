"""Writing rows into immutable shards named by their content, and reading them back checked."""

import hashlib
import io
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from worldloom.core.errors import CorruptRunError
from worldloom.core.seeds import content_hash
from worldloom.storage.files import Store
from worldloom.storage.records import REVISION, Block, Shard
from worldloom.storage.redaction import redacted
from worldloom.storage.tables import DATASET_TABLES, DIGESTED, SCHEMAS

SHARD_BYTES = 48 << 20  # bounds a writer's memory
GROUPS_KEY = b"worldloom.groups"  # in a footer: [[start, stop, hash], ...], one for each row group
_ORIGIN_KEY = b"worldloom.origin"
# The Loader fetches whole row groups and shuffles many at once, so those that it reads are small.
_STREAMED = {*DATASET_TABLES, "instances", "episodes", "steps", "nodes", "edges", "frames"}
_SMALL_GROUP_BYTES, _LARGE_GROUP_BYTES = 1 << 20, 16 << 20
# Nobody filters by these, and their least and greatest values would swell the footer.
_LONG_TEXTS = {"spec", "state", "observation", "reply", "options", "details", "traceback"}
_PICTURE_COLUMNS = {"bytes", "images.list.element.bytes"}
# A row group's dictionary holds each image once. Read back, a group may be this many times larger.
_MOST_EXPANSION = 4
# Rows that wait longer reach the garbage collector's oldest generation, and set off full sweeps.
_ROWS_PER_CHUNK = 512
_FEW_CHUNKS = 16


class ShardWriter:
    """Collects the rows of one task and writes them as shards. Nothing is committed here."""

    def __init__(
        self, root: str, block: Block | None, round: int, dataset: str | None = None
    ) -> None:
        """`block` is None for the tables that are about the whole run."""
        self._store = Store(root)
        self._labels: dict[str, Any] = {
            "block": block.id if block else "",
            "environment": block.environment if block else "",
            "split": block.split if block else "",
            "round": round,
            "dataset": dataset,
        }
        self._rows: dict[str, list[Mapping[str, Any]]] = {}
        self._chunks: dict[str, list[pa.Table]] = {}
        self._bytes: dict[str, int] = defaultdict(int)  # in chunks, and in waiting rows' images
        self._packed_bytes: dict[str, int] = defaultdict(int)
        self._shards: list[Shard] = []

    def add(self, table: str, row: Mapping[str, Any], image_bytes: int = 0) -> None:
        """Add a row; columns that it lacks are null."""
        self.extend(table, (row,), image_bytes)

    def extend(self, table: str, rows: Iterable[Mapping[str, Any]], image_bytes: int = 0) -> None:
        waiting = self._rows.setdefault(table, [])
        waiting += rows
        self._bytes[table] += image_bytes
        if len(waiting) >= _ROWS_PER_CHUNK or self._bytes[table] >= SHARD_BYTES:
            self._pack(table)
            if self._bytes[table] >= SHARD_BYTES:
                self._flush(table)

    def write(self, table: str, rows: pa.Table, origin: str = "") -> None:
        """Write a table as one shard, unless it is empty.

        Equal rows make one file, which a join of runs holds once, unless their `origin` differs.
        """
        if len(rows):
            rows = rows.select(SCHEMAS[table].names).cast(SCHEMAS[table])
            rows = redacted(table, rows)
            if origin:
                rows = rows.replace_schema_metadata({_ORIGIN_KEY: origin})
            self._shards.append(_write_shard(self._store, table, rows, self._labels))

    def close(self) -> list[Shard]:
        for table in self._rows:
            self._pack(table)
            self._flush(table)
        return self._shards

    def _pack(self, table: str) -> None:
        chunks = self._chunks.setdefault(table, [])
        chunks.append(pa.Table.from_pylist(self._rows[table], SCHEMAS[table]))
        self._rows[table] = []
        self._packed_bytes[table] += chunks[-1].nbytes
        self._bytes[table] = self._packed_bytes[table]

    def _flush(self, table: str) -> None:
        chunks = self._chunks.pop(table)
        rows = pa.concat_tables(chunks)
        # Many small chunks are slow to hash and encode. A few large ones are not worth a copy.
        self.write(table, rows.combine_chunks() if len(chunks) > _FEW_CHUNKS else rows)
        self._bytes[table] = self._packed_bytes[table] = 0


def _write_shard(store: Store, table: str, rows: pa.Table, labels: dict[str, Any]) -> Shard:
    data = encode_table(table, rows)
    checksum = hashlib.sha256(data).hexdigest()
    path = f"data/{table}/{checksum[:32]}.parquet"
    store.put(path, data)
    return Shard(
        root=store.url,
        table=table,
        path=path,
        sha256=checksum,
        bytes=len(data),
        rows=len(rows),
        digest=digest_of(table, rows),
        revision=REVISION,
        **labels,
        **_layout(table, rows, data),
    )


def _layout(table: str, rows: pa.Table, data: bytes) -> dict[str, Any]:
    """What a reader needs to fetch and check one row group without the others."""
    group_rows = _group_rows(table, rows)
    if group_rows >= len(rows):
        return {}
    footer = data[-8 - int.from_bytes(data[-8:-4], "little") :]
    return {
        "group_rows": group_rows,
        "footer_bytes": len(footer),
        "footer_hash": content_hash(footer),
    }


def _group_rows(table: str, rows: pa.Table) -> int:
    """Groups are equally long, so that one number in a manifest places every row."""
    limit = _SMALL_GROUP_BYTES if table in _STREAMED else _LARGE_GROUP_BYTES
    size = rows.nbytes
    if table == "samples":
        size = max(size - _repeated_bytes(rows["images"]), size // _MOST_EXPANSION)
    groups = max(1, -(-size // limit))
    return max(1, -(-len(rows) // groups))


def _repeated_bytes(images: pa.ChunkedArray) -> int:
    """The size of the images of rows that show just what the row before them shows."""
    repeated = 0
    for chunk in images.chunks:
        cells, rows = pc.list_flatten(chunk), pc.list_parent_indices(chunk).to_numpy()
        lengths = pc.binary_length(cells.field("bytes")).fill_null(0).to_numpy()
        frames = cells.field("path").dictionary_encode().indices.fill_null(-1).to_numpy()
        # Equal sums of sizes and of the frames' numbers stand in for equal images.
        sizes, numbers = np.bincount(rows, lengths), np.bincount(rows, frames)
        repeated += int(sizes[1:][(np.diff(sizes) == 0) & (np.diff(numbers) == 0)].sum())
    return repeated


def digest_of(table: str, rows: pa.Table) -> str:
    from worldloom.storage.digest import digest_rows  # readers do without Numba

    return f"{digest_rows(table, rows) if table in DIGESTED else 0:016x}"


def encode_table(table: str, rows: pa.Table) -> bytes:
    columns = list(_leaf_columns(rows.schema))
    plain = [column for column in columns if column not in _PICTURE_COLUMNS]
    sink, groups, group_rows = io.BytesIO(), [], _group_rows(table, rows)
    with pq.ParquetWriter(
        sink,
        rows.schema,
        compression={column: "zstd" if column in plain else "none" for column in columns},
        use_dictionary=[column for column in columns if column != "bytes"],
        dictionary_pagesize_limit=_LARGE_GROUP_BYTES if table == "samples" else None,
        write_statistics=[name for name in plain if "." not in name and name not in _LONG_TEXTS],
    ) as writer:
        for first in range(0, len(rows), group_rows):
            start = sink.tell()
            writer.write_table(rows.slice(first, group_rows), row_group_size=group_rows)
            stop = sink.tell()
            sink.seek(start)
            groups.append((start, stop, content_hash(sink.read())))
        writer.add_key_value_metadata({GROUPS_KEY: json.dumps(groups, separators=(",", ":"))})
    return sink.getvalue()


def _leaf_columns(fields: Iterable[pa.Field], above: str = "") -> Iterator[str]:
    """Parquet's own names for the columns, nested ones included."""
    for field in fields:
        kind, name = field.type, above + field.name
        if pa.types.is_map(kind):
            yield from (f"{name}.key_value.key", f"{name}.key_value.value")
        elif pa.types.is_list(kind):
            yield from _leaf_columns([kind.value_field.with_name("element")], f"{name}.list.")
        elif pa.types.is_struct(kind):
            yield from _leaf_columns(kind, f"{name}.")
        else:
            yield name


def read_bytes(shard: Shard) -> bytes:
    """A whole shard, checked against its record."""
    data = Store(shard.root).read_if_present(shard.path)
    if data is None:
        raise CorruptRunError(f"shard {shard.url} is missing")
    if len(data) != shard.bytes:
        raise CorruptRunError(f"shard {shard.url} has {len(data):,} bytes, not {shard.bytes:,}")
    if hashlib.sha256(data).hexdigest() != shard.sha256:
        raise CorruptRunError(f"shard {shard.url} does not match its checksum")
    return data


def read_shard(shard: Shard, columns: Sequence[str] | None = None) -> pa.Table:
    try:
        rows = pq.ParquetFile(pa.BufferReader(read_bytes(shard))).read(columns, use_threads=False)
    except (pa.ArrowException, OSError) as error:
        raise CorruptRunError(f"shard {shard.url} cannot be read: {error}") from error
    return completed(shard, rows, columns)


def completed(shard: Shard, rows: pa.Table, columns: Sequence[str] | None) -> pa.Table:
    """Rows with the columns asked for, or else all, also if some are newer than their shard."""
    known = SCHEMAS.get(shard.table) or pa.schema([])
    present = set(rows.column_names)
    wanted = known.names if columns is None else columns
    if lacking := [name for name in wanted if name not in present and name in known.names]:
        for name in lacking:
            rows = rows.append_column(
                known.field(name), pa.nulls(len(rows), known.field(name).type)
            )
        return rows if columns is None else rows.select(columns)
    return rows


def read_table(
    table: str, shards: Iterable[Shard], columns: Sequence[str] | None = None
) -> pa.Table:
    """The rows of those shards that belong to a table, in order."""
    columns = columns or SCHEMAS[table].names  # a later release may have written more
    parts = [read_shard(shard, columns) for shard in shards if shard.table == table]
    return pa.concat_tables(parts) if parts else SCHEMAS[table].empty_table().select(columns)


def read_rows(
    shard: Shard, columns: Sequence[str], rows: Sequence[int] | np.ndarray | None = None
) -> Iterator[pa.Table]:
    """Some columns and rows of a large shard, a row group at a time and in stored order.

    Only those parts are fetched, so the checksum cannot be checked.
    """
    wanted = np.arange(shard.rows) if rows is None else np.unique(rows)
    try:
        with Store(shard.root).open(shard.path) as file:
            parquet, start = pq.ParquetFile(file), 0
            for group in range(parquet.num_row_groups):
                stop = start + parquet.metadata.row_group(group).num_rows
                here = wanted[slice(*np.searchsorted(wanted, [start, stop]))] - start
                if len(here):
                    row_group = parquet.read_row_group(group, columns, use_threads=False)
                    yield completed(shard, row_group, columns).take(here)
                start = stop
    except (pa.ArrowException, OSError) as error:
        raise CorruptRunError(f"shard {shard.url} cannot be read: {error}") from error


def read_columns(table: str, shards: Sequence[Shard], columns: list[str]) -> pa.Table:
    """Fetches those columns alone, from several shards at once."""
    with ThreadPoolExecutor(8) as pool:
        parts = pool.map(lambda shard: list(read_rows(shard, columns)), shards)
        empty = SCHEMAS[table].empty_table().select(columns)
        return pa.concat_tables([empty, *(rows for part in parts for rows in part)])
