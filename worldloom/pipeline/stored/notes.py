"""Measuring a run on request. The result is kept as a note, which no round depends on."""

from collections.abc import Sequence

from worldloom.core.errors import InputError
from worldloom.core.settings import Json
from worldloom.pipeline.recipe.stages import NOTE_MANIFEST
from worldloom.pipeline.stored.dataset_card import write_card_and_lists
from worldloom.pipeline.stored.malformed import with_example
from worldloom.pipeline.stored.scores import with_scores
from worldloom.storage.log import Log
from worldloom.storage.records import Counts, Manifest, Shard
from worldloom.storage.shards import read_table


def commit_note(
    log: Log,
    shards: Sequence[Shard],
    counts: Counts | None = None,
    audits: dict[str, Json] | None = None,
) -> list[Json]:
    """Append a note, also to a run that is under way. Returns its rows of `metrics`."""
    note = with_example(
        Manifest(stage=NOTE_MANIFEST, shards=list(shards), counts=counts or {}, audits=audits or {})
    )
    note = with_scores(note)
    while not log.commit(note.model_copy(update={"final": log.manifests[-1].final})):
        log.load()
    write_card_and_lists(log)
    return read_table("metrics", shards).to_pylist()


def played_round(log: Log, round: int | None, last: int) -> int:
    if round is not None and not 0 <= round <= last:
        raise InputError(f"--round: {log.url} has no round {round}; its last is {last}")
    return last if round is None else round
