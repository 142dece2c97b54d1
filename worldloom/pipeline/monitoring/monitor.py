"""The driver's own account of the stage at work."""

import time
from collections import Counter
from collections.abc import Sequence

from worldloom.pipeline.planning.schedule import StageRun
from worldloom.pipeline.stored.timing import seconds_for
from worldloom.pipeline.work.runner import Progress
from worldloom.storage.log import Log
from worldloom.storage.records import StageProgress, Timing


class Monitor(Progress):
    """Times each stage, and passes its progress on to `shown`. Other threads may read `latest`."""

    def __init__(self, log: Log, shown: Progress) -> None:
        self.log, self._shown = log, shown
        self.latest: StageProgress | None = None

    def start_stage(self, pending: Sequence[StageRun]) -> None:
        """The first of the pending stages begins."""
        self._began, self._work, self._cpu_seconds = time.monotonic(), Counter[str](), 0.0
        self._usual = seconds_for([pending[0].stage], self.log.manifests)
        self._later = seconds_for((run.stage for run in pending[1:]), self.log.manifests)
        self.latest = StageProgress(stage=pending[0].stage, round=pending[0].round)

    def begin(self, title: str, total: int, committed: int, unit: str) -> None:
        self._update(done=committed, total=total, unit=unit, per_second=0.0)
        self._map_began, self._committed = time.monotonic(), committed
        self._shown.begin(title, total, committed, unit)

    def advance(self, amount: int) -> None:
        assert self.latest is not None
        self._work[self.latest.unit] += amount
        done, seconds = self.latest.done + amount, time.monotonic() - self._map_began
        self._update(done=done, per_second=(done - self._committed) / max(seconds, 1e-3))
        self._shown.advance(amount)

    def spend(self, cpu_seconds: float) -> None:
        self._cpu_seconds += cpu_seconds

    def progress(self) -> StageProgress | None:
        """`latest`, with the time that the whole run has left."""
        if (now := self.latest) is None or self._later is None:
            return now
        if now.per_second:
            left = (now.total - now.done) / now.per_second
        elif (left := (self._usual or 0) - (time.monotonic() - self._began)) < 0:
            return now  # it takes longer than it did, and nothing tells how much
        return now.model_copy(update={"seconds_left": left + self._later})

    def timing(self) -> Timing:
        """Of the present stage so far. Work that an earlier driver committed is not in it."""
        seconds, cpu_seconds = time.monotonic() - self._began, self._cpu_seconds
        return Timing(seconds=round(seconds, 3), cpu_seconds=round(cpu_seconds, 3), work=self._work)

    def _update(self, **fields: object) -> None:
        assert self.latest is not None
        self.latest = self.latest.model_copy(update=fields)
