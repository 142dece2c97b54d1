"""Writing one block's shards anew, as few and large ones, on a worker."""

import itertools
import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from worldloom.core.seeds import content_hash
from worldloom.pipeline.work.item import WorkItem
from worldloom.storage.frames import index_frames
from worldloom.storage.records import Block, Counts, Shard, WorkRecord
from worldloom.storage.shards import SHARD_BYTES, ShardWriter, read_columns, read_shard
from worldloom.storage.tables import DATASET_TABLES, INDEXES, SCHEMAS
from worldloom.supervision.reasoning.case import SUFFIX, origin_of

# Readers find an episode's turns in the shards with its own shard's `round`.
_TOGETHER = [("episodes", "steps", "sequences"), ("evaluation_episodes", "evaluation_steps")]
_CONTENT = ["messages", "tools", "loss_from", "loss_mask"]

Positions = np.ndarray | range


@dataclass(frozen=True, kw_only=True)
class CompactBlock(WorkItem):
    block: Block | None  # None for the tables that are about the whole run
    shards: tuple[Shard, ...]
    chosen: Mapping[Shard, Positions]  # the rows of datasets that pass the filters
    settings: Mapping[Shard, str]  # of datasets; only shards with equal ones are merged
    drop_duplicates: bool

    def run(self, root: str) -> WorkRecord:
        counts: Counts = Counter()  # type: ignore[assignment]
        kept, samples = self._dataset_rows(counts)
        written = [
            shard
            for shards in self._alike()
            for shard in self._write(root, shards, (self._read(s, kept, samples) for s in shards))
        ]
        if frames := [shard for shard in written if shard.table == "frames"]:
            writer = ShardWriter(root, self.block, frames[-1].round)
            writer.write("frame_index", index_frames(frames))
            written += writer.close()
        return WorkRecord(shards=written, counts=dict(counts))

    def _dataset_rows(self, counts: Counts) -> tuple[dict[Shard, list[int]], pa.Array]:
        """The rows to keep of each dataset's shard, and the ids of all that are kept."""
        shards = sorted((s for s in self.shards if s.table in DATASET_TABLES), key=_by_round)
        kept: dict[Shard, list[int]] = defaultdict(list)
        places: dict[str, tuple[Shard, int]] = {}
        ids, contents, origins = set[str](), set[str](), list[str]()
        for shard in shards:
            rows = read_columns(shard.table, [shard], ["id", "details"]).to_pylist()
            places = {row["id"]: (shard, n) for n, row in enumerate(rows)} | places
            compared = self.drop_duplicates and shard.table == "samples" and shard in self.chosen
            hashes = _content_hashes(shard) if compared else [row["id"] for row in rows]
            for position in map(int, self.chosen.get(shard, ())):
                if rows[position]["id"] in ids or hashes[position] in contents:
                    counts[f"duplicates/{shard.dataset}"] += 1
                    continue
                ids.add(rows[position]["id"])
                contents.add(hashes[position])
                kept[shard].append(position)
                if str(shard.dataset).endswith(SUFFIX):
                    origins.append(origin_of(rows[position])["sample"])
        for id in (set(origins) - ids) & places.keys():  # which `verify` checks the reasoning by
            ids.add(id)
            kept[places[id][0]].append(places[id][1])
        return kept, pa.array(ids, pa.string())

    def _read(self, shard: Shard, kept: Mapping[Shard, list[int]], samples: pa.Array) -> pa.Table:
        if shard.table in DATASET_TABLES and not kept.get(shard):
            return SCHEMAS[shard.table].empty_table()
        rows = read_shard(shard).select(SCHEMAS[shard.table].names).replace_schema_metadata()
        if shard.table == "evaluation_replies":
            return rows.filter(pc.is_in(rows["sample"], samples))
        return rows.take(sorted(kept[shard])) if shard.table in DATASET_TABLES else rows

    def _alike(self) -> Iterator[list[Shard]]:
        """The groups of shards that are written together, each in the order of its rounds."""
        groups: dict[object, list[Shard]] = defaultdict(list)
        for shard in sorted(self.shards, key=_by_round):
            family = next((tables for tables in _TOGETHER if shard.table in tables), shard.table)
            rules = (shard.dataset, self.settings.get(shard), shard.revision) * bool(shard.dataset)
            groups[family, rules].append(shard)
        groups.pop(("frame_index", ()), None)  # it names shards, and is made anew
        for shards in groups.values():
            part: list[Shard] = []
            for _, of_round in itertools.groupby(shards, _by_round):
                part += of_round
                if sum(shard.bytes for shard in part) >= SHARD_BYTES // 4:
                    yield part
                    part = []
            yield from [part] if part else ()

    def _write(self, root: str, shards: Sequence[Shard], tables: Iterable[pa.Table]) -> list[Shard]:
        first = min(shard.rounds[0] for shard in shards)
        writer = ShardWriter(root, self.block, shards[-1].round, shards[0].dataset)
        waiting: dict[str, list[pa.Table]] = defaultdict(list)
        rounds: list[int] = []

        def flush(table: str) -> None:
            writer.write(table, pa.concat_tables(waiting.pop(table)).combine_chunks(), origin)

        # Another copy's equal edges are other episodes', and a join of both must count both.
        origin = content_hash(repr([s.sha256 for s in shards]).encode())
        origin *= shards[0].table == "edges"
        for shard, rows in zip(shards, tables, strict=True):
            waiting[shard.table].append(rows.cast(SCHEMAS[shard.table]))
            rounds += pc.unique(rows["round"]).to_pylist() if shard.dataset else []
            is_full = sum(part.nbytes for part in waiting[shard.table]) >= SHARD_BYTES
            if is_full and shard.table not in INDEXES:
                flush(shard.table)
        for table in [*waiting]:
            flush(table)
        first, last = (min(rounds), max(rounds)) if rounds else (first, shards[-1].round)
        labels = {"first_round": first if first < last else None, "round": last}
        labels["revision"] = min(shard.revision for shard in shards)
        return [shard.model_copy(update=labels) for shard in writer.close()]


_by_round = attrgetter("round")


def _content_hashes(shard: Shard) -> list[str]:
    """Of all that a trainer sees of each sample."""
    rows = read_shard(shard, [*_CONTENT, "images"])
    batches = (batch.to_pylist() for batch in rows.to_batches(64))
    return [
        content_hash(json.dumps([shard.dataset, row | {"images": _frames(row)}]).encode())
        for batch in batches
        for row in batch
    ]


def _frames(row: Mapping[str, Sequence[Mapping[str, bytes]] | None]) -> list[str]:
    return [content_hash(image["bytes"]) for image in row["images"] or ()]
