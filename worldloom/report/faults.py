"""A run's faults, with those of a stage that stopped before it could commit them."""

from pathlib import PurePosixPath

from worldloom.core.secrets import redact
from worldloom.core.settings import Json
from worldloom.pipeline.stored.stop_reasons import why_stopped
from worldloom.report.budget import SizeBudget, clipped
from worldloom.report.selection import Focus, grouped, interleave, rows_at, spread
from worldloom.storage.log import Log, parse_record, rooted
from worldloom.storage.records import WorkRecord
from worldloom.storage.tables import EVALUATION_TABLES

_MOST_FAULTS = 100
_MOST_SHARDS = 30
_SHOWN_TABLES = {"faults", "sequences", *EVALUATION_TABLES, *EVALUATION_TABLES.values()}


def open_with_faults(url: str) -> Log:
    """The run. If an error stopped it, also the tasks of its last attempt that had a fault."""
    log = Log.open(url)
    if (why_stopped(log) or {}).get("cause") != "error":
        return log
    files = [f for f in log.store.listing("tasks") if f.name.endswith(".json")]
    newest = max(files, key=lambda file: file.time, default=None)
    for file in files:
        path = PurePosixPath(file.name)
        if newest and len(path.parts) == 3 and path.parent == PurePosixPath(newest.name).parent:
            data = log.store.read(file.name)
            record = rooted(parse_record(WorkRecord, data, log.store.locate(file.name)), log.url)
            if any(shard.table == "faults" for shard in record.shards):
                log.add(WorkRecord(shards=[s for s in record.shards if s.table in _SHOWN_TABLES]))
    return log


def gather_faults(log: Log, focus: Focus, budget: SizeBudget, ceiling: int) -> list[Json]:
    """Error types are interleaved, so that a common one does not hide a rare one."""
    shards = [] if focus.sample else focus.shards(log, "faults")
    faults = [
        fault_of(row)
        for shard in (shards if focus.episode else spread(shards, _MOST_SHARDS))
        for row in rows_at(shard, spread(focus.positions(shard), _MOST_FAULTS))
    ]
    varied = interleave(grouped(faults, lambda fault: fault["error"].partition(":")[0]))
    return [fault for fault in varied[:_MOST_FAULTS] if budget.admit(fault, ceiling=ceiling)]


def fault_of(row: Json) -> Json:
    """Redacted again, since a report is passed around and an older run may hold secrets."""
    error, traceback = (row[key] and redact(row[key]) for key in ("error", "traceback"))
    texts = {"traceback": clipped(traceback), "reply": clipped(row["reply"])}
    return row | {"error": clipped(error, 1000)} | texts
