"""Auditing a stored dataset on a bounded sample of its rows, and finding earlier audits."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pyarrow as pa
from pydantic import ValidationError

from worldloom.core.seeds import content_hash, seeded_numpy
from worldloom.storage.log import Log
from worldloom.storage.records import Shard
from worldloom.storage.shards import read_rows
from worldloom.storage.tables import TABLES
from worldloom.supervision.audit.contents import Tally
from worldloom.supervision.audit.images import ImageFeatures, image_features
from worldloom.supervision.audit.questions import Question, Row, questions_in
from worldloom.supervision.audit.results import DatasetAudit, Slice
from worldloom.supervision.audit.shortcuts import find_shortcuts

DEFAULT_SAMPLES = 2000
_SAMPLES_PER_GROUP = 8  # a row group is about 1 MB, and holds samples of few scenes
_READERS = 8


def datasets_of(log: Log) -> dict[str, list[Shard]]:
    """The shards of each dataset of samples, in an order that depends on their rows alone."""
    datasets = defaultdict(list)
    for shard in sorted(log.shards("samples"), key=lambda s: (str(s.dataset), s.digest)):
        datasets[str(shard.dataset)].append(shard)
    return dict(datasets)


def audit_dataset(name: str, shards: Sequence[Shard], most: int = DEFAULT_SAMPLES) -> DatasetAudit:
    """Baselines run on at most `most` samples. Nothing is written."""
    tally = Tally()
    slices = find_shortcuts(_read_questions([shards], most, tally))
    return DatasetAudit(
        name=name,
        digest=_digest(shards),
        samples=sum(shard.rows for shard in shards),
        contents=tally.contents(),
        slices=slices,
    )


def baselines_on(log: Log, dataset: str, split: str) -> list[Slice]:
    """The baselines' scores on one split. They learn from other scenes, of any split."""
    shards = datasets_of(log).get(dataset, [])
    parts = [[s for s in shards if (s.split == split) == is_scored] for is_scored in (True, False)]
    return find_shortcuts(_read_questions(parts, DEFAULT_SAMPLES, Tally()), split)


def stored_audits(log: Log) -> dict[str, DatasetAudit]:
    """Each dataset's latest audit, unless the dataset has changed since."""
    stored = {name: audit for manifest in log.manifests for name, audit in manifest.audits.items()}
    current = {}
    for name, shards in datasets_of(log).items() if stored else ():
        with suppress(ValidationError):  # there is none, or a later release's differs
            if (audit := DatasetAudit.model_validate(stored.get(name))).digest == _digest(shards):
                current[name] = audit
    return current


def _digest(shards: Sequence[Shard]) -> str:
    return f"{sum(int(shard.digest, 16) for shard in shards) % 2**64:016x}"


def _read_questions(parts: Sequence[Sequence[Shard]], most: int, tally: Tally) -> list[Question]:
    """The questions of at most `most` distinct samples of each part."""
    known: dict[str, ImageFeatures] = {}

    def features(data: bytes) -> ImageFeatures:
        if (frame := content_hash(data)) not in known:
            known[frame] = image_features(data)
        return known[frame]

    questions: list[Question] = []
    for shards in parts:
        for row, is_chosen in _sample_rows(shards, most):
            if tally.add(row) and is_chosen:
                questions += questions_in(row, features)
    # A dialogue of one turn is still a demonstration, whose open reply answers no question.
    return [q for q in questions if q.options] if tally.has_dialogues else questions


def _sample_rows(shards: Sequence[Shard], most: int) -> Iterator[tuple[Row, bool]]:
    """The rows of random row groups, and whether each is in a random `most` of those rows."""
    groups = [
        (shard, range(start, min(start + (shard.group_rows or shard.rows), shard.rows)))
        for shard in shards
        for start in range(0, shard.rows, shard.group_rows or shard.rows)
    ]
    rng = seeded_numpy("audit")
    order = rng.permutation(len(groups))
    totals = np.cumsum([len(groups[n][1]) for n in order])
    count = max(most // _SAMPLES_PER_GROUP, int(np.searchsorted(totals, most)) + 1)
    read = [groups[n] for n in sorted(order[:count])]
    is_chosen = iter(rng.permutation(sum(len(rows) for _, rows in read)) < most)
    with ThreadPoolExecutor(_READERS) as pool:
        for start in range(0, len(read), _READERS):
            for table in pool.map(_read_group, read[start : start + _READERS]):
                yield from zip(table.to_pylist(), is_chosen, strict=False)


def _read_group(group: tuple[Shard, range]) -> pa.Table:
    shard, rows = group
    return pa.concat_tables(read_rows(shard, TABLES["samples"].names, rows))
