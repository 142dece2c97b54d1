"""The rows that a round trains on, as batches of contexts."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from worldloom.core.settings import Json
from worldloom.models.pretrained import Encoder
from worldloom.storage.loader import Loader
from worldloom.storage.log import Log
from worldloom.training.huggingface.examples import Context, UnfitRowError, contexts_of
from worldloom.training.huggingface.settings import HuggingFace
from worldloom.training.job import Job


class Example(NamedTuple):
    row: Json
    contexts: list[Context]


def selection(settings: HuggingFace, job: Job) -> dict[str, Any] | None:
    """The Loader's filters, or None if they would leave nothing, as when no episode succeeded."""
    trained = job.previous.round if job.previous and settings.rounds == "new" else 0
    log, rounds = Log.open(job.run, job.snapshot), set(range(trained + 1, job.round + 1))
    if settings.update != "supervised":  # a stage may be played by a scripted agent
        rounds &= {shard.round for shard in log.shards("sequences") if shard.root == log.url}
    shards = log.shards(settings.table)
    held = {shard.dataset for shard in shards if shard.split == "train" and shard.round in rounds}
    wanted = settings.datasets or [dataset.name for dataset in job.datasets]
    names = [name for name in wanted if name in held]
    if not names:
        return None
    return {
        "table": settings.table,
        "dataset": {name: wanted[name] for name in names} if isinstance(wanted, dict) else names,
        "round": rounds,
    }


class Reader:
    def __init__(self, settings: HuggingFace, encoder: Encoder) -> None:
        self.left_out: Counter[str] = Counter()  # on this rank, by reason
        self._encoder = encoder
        self._max_length = settings.max_length or encoder.context_length

    def batches(self, loader: Loader) -> Iterator[list[Example]]:
        """The rest of an epoch. A batch may be empty."""
        for rows in loader:
            examples = []
            for row in (row for row in rows if not row["padding"]):
                try:
                    examples.append(Example(row, contexts_of(row, self._encoder, self._max_length)))
                except UnfitRowError as reason:
                    self.left_out[str(reason)] += 1
            yield examples
