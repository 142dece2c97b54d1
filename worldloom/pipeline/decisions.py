"""What the driver's decisions are made from, and how they are stored."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa

from worldloom.curricula.decisions import Decision
from worldloom.storage.records import Manifest, Shard
from worldloom.storage.shards import ShardWriter, read_rows
from worldloom.storage.tables import SCHEMAS


def read_columns(table: str, shards: Sequence[Shard], columns: list[str]) -> pa.Table:
    """Fetches those columns alone, from several shards at once."""
    with ThreadPoolExecutor(8) as pool:
        parts = pool.map(lambda shard: list(read_rows(shard, columns)), shards)
        empty = SCHEMAS[table].empty_table().select(columns)
        return pa.concat_tables([empty, *(rows for part in parts for rows in part)])


def with_decisions(manifest: Manifest, root: str, decisions: Sequence[Decision]) -> Manifest:
    """They go in the table, for readers, and in the manifest, so that `status` needs no shard."""
    if not decisions:
        return manifest
    rows = [decision._asdict() for decision in decisions]
    writer = ShardWriter(root, None, manifest.round)
    writer.extend("decisions", rows)
    shards = manifest.shards + writer.close()
    return manifest.model_copy(update={"shards": shards, "decisions": manifest.decisions + rows})
