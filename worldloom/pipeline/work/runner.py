"""The one way to run work items: on an engine's workers, with deadlines, retries and resuming."""

import math
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from worldloom.core.errors import InputError, WorldloomError
from worldloom.engines.engine import Engine, Failure, Workers, Workload
from worldloom.pipeline.work.item import WorkCall, WorkItem
from worldloom.render.backends import Rendering
from worldloom.storage.files import Store, is_url
from worldloom.storage.log import PACKED_MANIFESTS, Log, manifest_path
from worldloom.storage.records import WorkRecord

_SLOTS_EACH = 16  # where an engine cannot say how many workers it will have
_LONG_DEADLINE = 24 * 3600.0  # for commands with no recipe, and so no key to raise


class Progress:
    """Is told how the work advances. This base shows nothing."""

    def begin(self, title: str, total: int, committed: int, unit: str) -> None:
        """Work starts, of which `committed` units were committed before."""

    def advance(self, amount: int) -> None:
        """More of the present work is done."""

    def spend(self, cpu_seconds: float) -> None:
        """A worker has used this much time."""


@dataclass(frozen=True, kw_only=True)
class WorkRunner:
    """Runs the work items of one stage or command for the run at `root`."""

    workers: Workers
    worker_count: int | None
    progress: Progress
    root: str
    stage: str  # chooses what an item reserves
    title: str  # for progress and errors
    folder: str | None = None  # of the items' records; with none, nothing is kept for a resume
    deadline: float | None = None  # the recipe's `deadlines.task`
    rendering: Rendering = field(default_factory=Rendering)

    def run(self, items: Sequence[WorkItem], unit: str) -> list[WorkRecord]:
        """The items' records, in order. An item that keeps failing raises."""
        records = {}
        with closing(self.results(items, unit)) as results:
            for position, result in results:
                if isinstance(result, Failure):
                    raise WorldloomError(
                        f"{self.title}: work item {items[position].label} failed in every attempt: "
                        f"{result.traceback or result.error}"
                    )
                records[position] = result
        return [records[position] for position in range(len(items))]

    def results(
        self, items: Sequence[WorkItem], unit: str
    ) -> Generator[tuple[int, Any], None, None]:
        """Each item's position and its result or Failure, as they come, committed ones first."""
        if not items:
            return
        committed, total = self.committed(items), sum(item.work for item in items)
        remaining = [position for position in range(len(items)) if position not in committed]
        self.progress.begin(self.title, total, sum(items[p].work for p in committed), unit)
        yield from committed.items()
        with_slots, most_at_once = _share_slots(
            [items[position] for position in remaining], self.worker_count
        )
        calls = [self._call(i) if self.folder else partial(i.run, self.root) for i in with_slots]
        deadline = self.deadline or _LONG_DEADLINE
        for number, result in (
            self.workers.map(calls, deadline, self.stage, most_at_once) if calls else ()
        ):
            self.progress.spend(getattr(result, "cpu_seconds", 0.0))
            self.progress.advance(items[remaining[number]].work)
            if isinstance(result, Failure) and result.timed_out and self.deadline:
                remedy = "to allow more, raise `deadlines.task`"
                result = result._replace(error=f"{result.error}; {remedy}")
            yield remaining[number], result

    def committed(self, items: Sequence[WorkItem]) -> dict[int, WorkRecord]:
        """The records that earlier attempts left, by their items' positions."""
        present = set(Store(self.root).names(self.folder) if self.folder else ())
        calls = {i: call for i, call in enumerate(map(self._call, items)) if call.path in present}
        with ThreadPoolExecutor(8) as pool:
            return dict(zip(calls, pool.map(WorkCall.__call__, calls.values()), strict=True))

    def discard(self, item: WorkItem) -> None:
        Store(self.root).delete(self._call(item).path)

    def _call(self, item: WorkItem) -> WorkCall:
        return WorkCall(item, self.root, f"{self.folder}/{item.label}.json", self.rendering)


@contextmanager
def start_runner(
    engine: Engine, log: Log, command: str, progress: Progress
) -> Iterator[WorkRunner]:
    """Start an engine for a command that works on a run with no recipe."""
    workload = Workload(
        log.url, local_paths([log] if log.manifests else log.sources), (command,), maps=1
    )
    engine.check_installed()
    if reason := engine.obstacle(workload):
        raise InputError(f"engine: {reason}")
    with engine.start(workload) as workers:
        yield WorkRunner(
            workers=workers,
            worker_count=engine.size,
            progress=progress,
            root=log.url,
            stage=command,
            title=command,
        )


def local_paths(runs: Iterable[Log], files: Iterable[str] = ()) -> tuple[str, ...]:
    """The local paths that every worker must see: in these runs, in their sources, and `files`."""

    def first(run: Log) -> str:
        return PACKED_MANIFESTS if run.is_copy else manifest_path(0)

    manifests = [
        path for run in runs for path in (run.store.locate(first(run)), *local_paths(run.sources))
    ]
    return tuple(path for path in dict.fromkeys([*manifests, *files]) if not is_url(path))


def _share_slots(items: list[WorkItem], workers: int | None) -> tuple[list[WorkItem], int | None]:
    """Split a run-wide limit on model requests among the items, so workers need not coordinate.

    Also gives the most items that may run at once.
    """
    limits = [item.slots for item in items if item.slots]
    if not limits:
        return items, None
    most_at_once = min(workers or math.ceil(min(limits) / _SLOTS_EACH), min(limits))
    sharing = min(most_at_once, len(limits))
    with_slots = [
        replace(item, slots=item.slots // sharing) if item.slots else item for item in items
    ]
    return with_slots, most_at_once if most_at_once < len(limits) else None
