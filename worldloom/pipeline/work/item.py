"""Work items: small descriptions of work that reads shards, writes shards and commits a record."""

import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from worldloom.render.backends import Rendering
from worldloom.storage.files import Store
from worldloom.storage.log import parse_record, rooted
from worldloom.storage.records import WorkRecord


@dataclass(frozen=True, kw_only=True)
class WorkItem(ABC):
    """Picklable and idempotent: it may run twice, or die at any line."""

    label: str  # unique within its stage
    work: int = 1  # in the stage's unit, for progress
    # For an item that waits on a model: the run-wide limit, of which it is then given its share.
    slots: int | None = None

    @abstractmethod
    def run(self, root: str) -> Any:
        """Do the work in the run at `root`. An item that writes rows returns their WorkRecord."""


@dataclass(frozen=True)
class WorkCall:
    """An item and the place of its record. Calling it again, here or elsewhere, changes nothing."""

    item: WorkItem
    root: str
    path: str
    rendering: Rendering = field(default_factory=Rendering)

    def __call__(self) -> WorkRecord:
        store, began = Store(self.root), time.process_time()
        data = store.read_if_present(self.path)
        if data is None:
            with self.rendering.in_force() as frames:
                record = self.item.run(self.root)
            record = record.model_copy(update={"counts": {**record.counts, **+frames}})
            data = store.create(self.path, record.model_dump_json(exclude_defaults=True).encode())
        record = parse_record(WorkRecord, data, store.locate(self.path))
        spent = {"cpu_seconds": time.process_time() - began}
        return rooted(record.model_copy(update=spent), store.url)


def combined(records: Iterable[WorkRecord]) -> dict[str, Any]:
    """The fields of a manifest that holds all of these records."""
    lists: dict[str, list[Any]] = {"shards": [], "retired": [], "blocks": [], "inputs": []}
    counts: Counter[str] = Counter()
    totals = {}
    for record in records:
        for name, values in lists.items():
            values += getattr(record, name)
        counts.update(record.counts)
        totals.update(record.totals)
    return {**lists, "counts": dict(sorted(counts.items())), "totals": totals}
