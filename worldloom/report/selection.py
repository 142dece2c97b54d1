"""Selects the few rows that a report shows, from shards that may be large.

Only one row group is in memory at a time. Nothing is random, so a run always gives the same report.
"""

import itertools
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from worldloom.core.errors import InputError, suggest
from worldloom.core.settings import Json
from worldloom.report.budget import IMAGE_PIXELS
from worldloom.report.listing import Listing
from worldloom.storage.log import Log
from worldloom.storage.records import Shard
from worldloom.storage.shards import read_rows, read_shard
from worldloom.storage.tables import EVALUATION_TABLES, SCHEMAS

T = TypeVar("T")


def spread(items: Sequence[T], most: int) -> list[T]:
    """Up to `most` items, evenly spaced."""
    count = min(most, len(items))
    return [items[i * len(items) // count] for i in range(count)]


def spread_to_last(items: Sequence[T], most: int) -> list[T]:
    """Like `spread`, but always with the last item, so that a curve keeps both its ends."""
    return [*spread(items[:-1], most - 1), *items[-1:]]


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def interleave(groups: Iterable[Iterable[T]]) -> list[T]:
    """The first of each group, then the second of each, and so on: every prefix is varied."""
    layers = itertools.zip_longest(*groups)
    return [item for layer in layers for item in layer if item is not None]


def positions_of(shard: Shard, column: str, values: Collection[str]) -> np.ndarray:
    """The numbers of the rows that hold one of the values."""
    value_set = pa.array(values, pa.string())
    masks = [pc.is_in(part[column], value_set).to_numpy() for part in read_rows(shard, [column])]
    return np.flatnonzero(np.concatenate(masks))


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
    """Frames and their bytes. The index lacks those that no graph has taken in."""
    missing = set(frames)
    shards = {s.path: s for s in log.block_shards(block, EVALUATION_TABLES["frames"], "frames")}

    def locations() -> Iterator[tuple[Shard, Sequence[int] | np.ndarray]]:
        indexed = rows_with(log.shards("frame_index", block), "frame", missing)
        for rows in grouped(indexed, lambda row: row["shard"]):
            if rows[0]["shard"] in shards:
                yield shards[rows[0]["shard"]], [row["row"] for row in rows]
        for shard in reversed(shards.values()):
            if missing:
                yield shard, positions_of(shard, "frame", missing)

    for shard, positions in locations():
        for row in rows_at(shard, positions, ["frame", "bytes"]):
            missing.discard(row["frame"])
            yield row["frame"], row["bytes"]


@dataclass(frozen=True)
class Focus:
    """With nothing set, the whole run. An episode or sample brings its round and scene with it."""

    round: int | None = None
    episode: str | None = None
    scene: str | None = None
    block: str | None = None
    sample: str | None = None

    @classmethod
    def within(
        cls, log: Log, round: int | None, episode: str | None, scene: str | None, sample: str | None
    ) -> Self:
        """Raises InputError if the run has no such round, episode, scene or sample."""
        if round is not None:
            _check_round(log, round)
        if episode and sample:
            raise InputError("a report shows one episode or one sample; give only one of them")
        focus = cls(round) if scene is None else cls(round, None, *_find_scene(log, scene))
        kind, id = ("samples", sample) if episode is None else ("episodes", episode)
        if id is None:
            return focus
        row = Listing(log).find(kind, id)
        if row and round in (None, row["round"]) and focus.scene in (None, row["scene"]):
            return cls.on(kind, row)
        where = f" in round {round}" * (round is not None) + f" in {scene}" * (scene is not None)
        raise InputError(
            f"{log.url} has no {kind[:-1]} '{id}'{where}; `worldloom report --serve` lists them all"
        )

    @classmethod
    def on(cls, kind: str, row: Json) -> Self:
        """On a row that a `Listing` has found."""
        episode, sample = (row["id"] if kind == own else None for own in ("episodes", "samples"))
        return cls(row.get("round"), episode, row["scene"], row["block"], sample)

    @property
    def is_one_row(self) -> bool:
        return bool(self.episode or self.sample)

    @property
    def pixels(self) -> int:
        """The longer side of the images."""
        return 1024 if self.is_one_row else IMAGE_PIXELS

    def shards(self, log: Log, table: str) -> list[Shard]:
        return [s for s in log.shards(table, self.block) if self.round in (None, *s.rounds)]

    def positions(self, shard: Shard) -> range | list[int]:
        """The rows in focus, of a table that has the columns `scene` and, for one, `episode`."""
        if self.episode:
            return positions_of(shard, "episode", [self.episode]).tolist()
        if self.scene:
            return positions_of(shard, "scene", [self.scene]).tolist()
        return range(shard.rows)


def _check_round(log: Log, round: int) -> None:
    rounds = {round for shard in log.shards("episodes") for round in shard.rounds}
    rounds |= {manifest.round for manifest in log.manifests if manifest.round}
    if round not in rounds:
        held = f"its rounds are {min(rounds)} to {max(rounds)}" if rounds else "it has none yet"
        raise InputError(f"{log.url} has no round {round}; {held}")


def _find_scene(log: Log, id_or_name: str) -> tuple[str, str]:
    """A scene's id and block, given its id or its name."""
    known: list[str] = []
    for shard in log.shards("scenes"):
        for row in read_shard(shard, ["scene", "name"]).to_pylist():
            if id_or_name in row.values():
                return row["scene"], shard.block
            if len(known) < 5000:
                known.append(row["scene"])
    raise InputError(f"{log.url} has no scene '{id_or_name}'; {suggest(id_or_name, known)}")
