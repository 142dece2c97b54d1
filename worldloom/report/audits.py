"""Each dataset's audit: the stored one, or else a smaller one that is made for the report."""

from worldloom.core.settings import Json
from worldloom.pipeline.stored.audits import audit_dataset, datasets_of, stored_audits
from worldloom.report.selection import Focus
from worldloom.storage.log import Log

_QUICK_SAMPLES = 400  # take about a second


def gather_audits(log: Log, focus: Focus) -> list[Json]:
    if focus.is_one_row:
        return []
    stored, audits = stored_audits(log), []
    for name, shards in datasets_of(log).items():
        audit = stored.get(name) or audit_dataset(name, shards, _QUICK_SAMPLES)
        is_quick = name not in stored and audit.samples > _QUICK_SAMPLES
        audits.append(audit.model_dump() | {"quick_samples": _QUICK_SAMPLES if is_quick else None})
    return audits
