"""The rows that a round trains on, as batches of contexts."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from worldloom.core.settings import Json
from worldloom.models.pretrained import Encoder
from worldloom.storage.loader import Loader
from worldloom.storage.log import Log
from worldloom.training.huggingface.examples import TokenSequence, UnfitRowError, contexts_of
from worldloom.training.huggingface.settings import HuggingFace
from worldloom.training.job import Job
from worldloom.training.trainer import rounds_to_read


class Example(NamedTuple):
    row: Json
    contexts: list[TokenSequence]


def selection(settings: HuggingFace, job: Job) -> dict[str, Any] | None:
    """The Loader's filters, or None if they would leave nothing, as when no episode succeeded."""
    log, rounds = Log.open(job.run, job.snapshot), rounds_to_read(settings.rounds, job)
    shards = [s for s in log.shards(settings.table) if s.split == "train" and s.round in rounds]
    if settings.update != "supervised":  # a stage or an environment may have a scripted agent
        own = (shard for shard in log.shards("sequences") if shard.root == log.url)
        sampled = {(shard.round, shard.environment) for shard in own if shard.split == "train"}
        shards = [shard for shard in shards if (shard.round, shard.environment) in sampled]
    held = {shard.dataset for shard in shards}
    wanted = settings.datasets or [dataset.name for dataset in job.datasets]
    names = [name for name in wanted if name in held]
    if not names:
        return None
    return {
        "table": settings.table,
        "dataset": {name: wanted[name] for name in names} if isinstance(wanted, dict) else names,
        "round": {shard.round for shard in shards},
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
