"""What a format is given to work with."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow.compute as pc

from worldloom.core.seeds import seeded
from worldloom.pipeline.exports.destination import Destination
from worldloom.pipeline.exports.marks import without_stray_marks
from worldloom.pipeline.stored.run import Run
from worldloom.pipeline.work.runner import Progress
from worldloom.storage.loader import Loader
from worldloom.storage.loader.groups import GroupReader
from worldloom.storage.loader.rows import Row
from worldloom.storage.records import SPLITS
from worldloom.storage.selection import Selection
from worldloom.storage.shards import read_rows

FILE_BYTES = 128 << 20
_MIXED_AT_ONCE = 64  # row groups of about 1 MiB, each from anywhere in the run


@dataclass(frozen=True)
class Export:
    run: Run
    selection: Selection
    destination: Destination
    seed: int
    file_bytes: int
    progress: Progress

    @property
    def rows(self) -> dict[str, int]:
        """How many rows were selected, in each split that has any."""
        rows: Counter[str] = Counter()
        for shard in self.selection.shards(self.run.log):
            rows[shard.split] += shard.rows
        return {split: rows[split] for split in SPLITS if rows[split]}

    def has_images(self) -> bool:
        return any(map(self._sample_with_images, self.rows))

    def samples(self, split: str) -> Iterator[Row]:
        """Each selected sample of a split once, shuffled, with one mark for each image.

        One with images comes first, since readers guess a column's type from its first rows.
        """
        first = self._sample_with_images(split)
        if first:
            yield without_stray_marks(first)
        for sample in self._shuffled(split):
            if not first or sample["id"] != first["id"]:
                yield without_stray_marks(sample)

    def _shuffled(self, split: str) -> Iterator[Row]:
        filters = self.selection.filters
        loader = Loader(
            self.run.url,
            _MIXED_AT_ONCE,
            split=split,
            dataset=filters.get("dataset"),
            environment=filters.get("environment"),
            round=filters.get("round"),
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
        for shard in self.selection.shards(self.run.log):
            groups = read_rows(shard, ["images"]) if shard.split == split else ()
            for number, group in enumerate(groups):
                if pc.sum(pc.list_value_length(group["images"])).as_py():
                    rows = GroupReader(cache=None).read(shard, number).to_pylist()
                    return next(row for row in rows if row["images"])
        return None
