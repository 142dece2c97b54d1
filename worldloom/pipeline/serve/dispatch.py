"""Choosing the thread that runs a session's request.

Switching between hundreds of threads costs more than a board game's step does. So requests that
are expected to be quick share one thread. If that thread falls behind, as when one of them blocks,
the requests that wait for it move to their sessions' own threads.
"""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from worldloom.pipeline.serve.threads import JobThread

QUICK_SECONDS = 0.003
_CHECK_SECONDS, _FEWEST_JOBS = 0.05, 5  # what the shared thread must get through, if any wait


class _Job(NamedTuple):
    own_thread: JobThread
    work: Callable[[], Any]
    result: asyncio.Future[Any]


class Dispatcher:
    """Belongs to the event loop that it is made in."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._shared = JobThread("quick requests")
        self._lock = threading.Lock()
        self._waiting: deque[_Job] = deque()
        self._taken = 0  # since the last check
        self._check_handle: asyncio.TimerHandle | None = None
        self._results: list[tuple[asyncio.Future[Any], Any]] = []

    def run(self, own: JobThread, work: Callable[[], Any], is_quick: bool) -> asyncio.Future[Any]:
        """The result of `work`, which must not raise."""
        job = _Job(own, work, self._loop.create_future())
        if is_quick:
            self._waiting.append(job)
            self._shared.submit(self._work_next)
            self._check_soon()
        else:
            own.submit(partial(self._work, job))
        return job.result

    def close(self) -> None:
        self._shared.submit(None)
        if self._check_handle:
            self._check_handle.cancel()

    def _take(self) -> _Job | None:
        with self._lock:
            self._taken += 1
            return self._waiting.popleft() if self._waiting else None

    def _work_next(self) -> None:
        if job := self._take():
            self._work(job)

    def _work(self, job: _Job) -> None:
        result = job.work()
        with self._lock:
            self._results.append((job.result, result))
            is_first = len(self._results) == 1
        if is_first:  # one wake-up of the loop delivers all results that have gathered by then
            with suppress(RuntimeError):  # the loop has closed
                self._loop.call_soon_threadsafe(self._deliver)

    def _deliver(self) -> None:
        with self._lock:
            results, self._results = self._results, []
        for future, result in results:
            if not future.cancelled():
                future.set_result(result)

    def _check_soon(self) -> None:
        if self._check_handle is None:
            self._taken, self._check_handle = 0, self._loop.call_later(_CHECK_SECONDS, self._check)

    def _check(self) -> None:
        self._check_handle = None
        if self._waiting and self._taken < _FEWEST_JOBS:
            self._shared.submit(None)  # it may be blocked for good
            self._shared = JobThread("quick requests")
            while job := self._take():
                job.own_thread.submit(partial(self._work, job))
        elif self._waiting:
            self._check_soon()
