"""What a format works with: the selected samples, and writers that cut rows into files.

No more than one file is ever in memory.
"""

import functools
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, compress, count
from typing import IO, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from worldloom.core.errors import CorruptRunError
from worldloom.core.observations import IMAGE
from worldloom.core.seeds import seeded
from worldloom.pipeline.exports.destination import Destination
from worldloom.pipeline.stored.run import Run
from worldloom.pipeline.work.runner import Progress
from worldloom.storage.loader import Loader
from worldloom.storage.loader.groups import GroupReader
from worldloom.storage.loader.rows import Row
from worldloom.storage.loss_masks import loss_mask
from worldloom.storage.records import SPLITS, Shard
from worldloom.storage.selection import Selection, read_selected
from worldloom.storage.shards import read_rows

FILE_BYTES = 128 << 20
_MIXED_AT_ONCE = 64  # row groups of about 1 MiB, each from anywhere in the run
_MARK = re.compile("<(image|video|audio)>")  # trainers count each of these
# Readers hold a whole row group, and Arrow cannot read a nested column of 2 GiB in one.
_GROUP_BYTES = 8 << 20

T = TypeVar("T")


@dataclass(frozen=True)
class Export:
    run: Run
    selection: Selection
    destination: Destination
    seed: int
    file_bytes: int
    progress: Progress

    @functools.cached_property
    def shards(self) -> dict[Shard, np.ndarray | range]:
        """The selected shards of all splits, each with the positions of its selected rows."""
        return self.selection.positions(self.run.log)

    def read(self, shard: Shard) -> list[Row]:
        return read_selected(shard, self.shards[shard]).to_pylist()

    @property
    def rows(self) -> dict[str, int]:
        """How many rows were selected, in each split that has any."""
        rows: Counter[str] = Counter()
        for shard, positions in self.shards.items():
            rows[shard.split] += len(positions)
        return {split: rows[split] for split in SPLITS if rows[split]}

    def has_images(self) -> bool:
        return any(map(self._sample_with_images, self.rows))

    def has_tools(self) -> bool:
        groups = (g for s, rows in self.shards.items() for g in read_rows(s, ["tools"], rows))
        return any(group["tools"].null_count < len(group) for group in groups)

    def samples(self, split: str) -> Iterator[Row]:
        """Each selected sample of a split once, shuffled, with its loss mask and no stray mark.

        One with images comes first, since readers guess a column's type from its first rows.
        """
        first = self._sample_with_images(split)
        if first:
            yield without_stray_marks(first | {"loss_mask": loss_mask(first)})
        for sample in self._shuffled(split):
            if not first or sample["id"] != first["id"]:
                yield without_stray_marks(sample)

    def _shuffled(self, split: str) -> Iterator[Row]:
        filters: Row = self.selection.filters | {"split": split}
        loader = Loader(
            self.run.url,
            _MIXED_AT_ONCE,
            **filters,
            seed=self.seed,
            rank=0,
            world_size=1,
            drop_last=False,
            snapshot=len(self.run.log.manifests),
            shuffle_window=_MIXED_AT_ONCE,
            prefetch=2,
        )
        self.progress.begin(f"export {split}", loader.rows, 0, "samples")
        rng = seeded(self.seed, "export", split)
        for batch in loader:
            samples = [row for row in batch if not row.pop("padding")]
            rng.shuffle(samples)  # neighbours in a batch may come from the same row group
            yield from samples
            self.progress.advance(len(samples))

    def _sample_with_images(self, split: str) -> Row | None:
        for shard, positions in self.shards.items():
            groups = read_rows(shard, ["images"], positions) if shard.split == split else ()
            counts = (n for g in groups for n in pc.list_value_length(g["images"]).to_pylist())
            for position in compress(positions, counts):
                return (
                    GroupReader(cache=None).take(shard, np.array([position]), None).to_pylist()[0]
                )
        return None


def without_stray_marks(sample: Row) -> Row:
    """The sample with `[image]`, `[video]` or `[audio]` for each mark that stands for nothing.

    An agent shows no images, so its marks are stray, and so are those beyond the last image.
    """
    images, marks = sample["images"] or [], count()

    def rewritten(message: Row) -> Row:
        def mark(match: re.Match[str]) -> str:
            may_show = match[0] == IMAGE and message["role"] != "assistant"
            return IMAGE if may_show and next(marks) < len(images) else f"[{match[1]}]"

        return {**message, "content": _MARK.sub(mark, message["content"])}

    messages = [rewritten(message) for message in sample["messages"]]
    if next(marks) < len(images):
        raise CorruptRunError(f"sample {sample['id']} has more images than {IMAGE} marks")
    return {**sample, "messages": messages, "images": images}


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


def write_parquet(
    export: Export, schema: pa.Schema, convert: Callable[[Row], Iterable[Row]]
) -> None:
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
    group_bytes = 0
    for row in rows:
        size = _size(row)
        if group and group_bytes + size > limit:
            yield group
            group, group_bytes = [], 0
        group.append(row)
        group_bytes += size
    if group:
        yield group


def _size(value: object) -> int:
    if isinstance(value, dict):
        return sum(map(_size, value.values()))
    if isinstance(value, list):
        return sum(map(_size, value))
    return len(value) if isinstance(value, str | bytes) else 8
