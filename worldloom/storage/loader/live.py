"""Waiting for the rounds of a run that is being written."""

import math
import time
from collections.abc import Iterator

from worldloom.core.errors import WorldloomError
from worldloom.storage.log import Log
from worldloom.storage.tables import DATASET_TABLES

_POLL_SECONDS = 0.5


def finished_rounds(url: str, after: int, timeout: float | None) -> Iterator[tuple[int, Log]]:
    """Each round after `after`, with the run as it was when that round's rows were final."""
    log, since = Log(url), time.monotonic()
    while True:
        log.load()
        for round, snapshot in _snapshots(log).items():
            if round > after:
                yield round, Log.open(log.url, snapshot)
                after, since = round, time.monotonic()
        if log.is_complete:
            return
        if time.monotonic() - since > (math.inf if timeout is None else timeout):
            raise WorldloomError(
                f"{log.url} has finished no round after round {after} in {timeout:g} s; "
                "`worldloom status` tells whether it is still running"
            )
        time.sleep(_POLL_SECONDS)


def _snapshots(log: Log) -> dict[int, int]:
    """The same for every reader, whenever it looks, so ranks need not agree on them."""
    if log.is_copy:
        rounds = {round for shard in log.all_shards() for round in shard.rounds if round}
        return dict.fromkeys(sorted(rounds), log.head.packed)
    snapshots: dict[int, int] = {}
    for number, manifest in enumerate(log.manifests, 1):
        has_rows = any(shard.table in DATASET_TABLES for shard in manifest.shards)
        is_first = manifest.round not in snapshots and manifest.stage not in ("explore", "graph")
        if manifest.round and not manifest.rows_pending and (is_first or has_rows):
            snapshots[manifest.round] = number
    return snapshots
