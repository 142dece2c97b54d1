"""Faults with their tracebacks."""

from worldloom.core.secrets import redact
from worldloom.core.settings import Json
from worldloom.report.choosing import grouped, in_turns, spread
from worldloom.report.focus import Focus
from worldloom.report.scanning import rows_at
from worldloom.report.space import Space, clipped
from worldloom.storage.log import Log

_MOST_FAULTS = 100
_MOST_SHARDS = 30


def gather_faults(log: Log, focus: Focus, space: Space, ceiling: int) -> list[Json]:
    """Different errors take turns, so that a common one does not hide a rare one."""
    shards = focus.shards(log, "faults")
    faults = [
        fault_of(row)
        for shard in (shards if focus.episode else spread(shards, _MOST_SHARDS))
        for row in rows_at(shard, spread(focus.positions(shard), _MOST_FAULTS))
    ]
    varied = in_turns(grouped(faults, lambda fault: fault["error"].partition(":")[0]))
    return [fault for fault in varied[:_MOST_FAULTS] if space.admit(fault, ceiling=ceiling)]


def fault_of(row: Json) -> Json:
    """Redacted again, since a report is passed around and an older run may hold secrets."""
    error, traceback = (row[key] and redact(row[key]) for key in ("error", "traceback"))
    return row | {"error": clipped(error, 1000), "traceback": clipped(traceback)}
