"""Worker processes on one machine, with deadlines and retries.

The standard library's pools cannot kill a single hung worker, lose all work when a worker dies, and
import the user's main script again in every worker. This small pool avoids all three.
"""

import os
import subprocess
import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Generator, Sequence
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any

from worldloom.core.errors import WorldloomError
from worldloom.core.util.machine import WORKER_NUMBER
from worldloom.engines.engine import Call, Failure, Heartbeat, pack

# Each worker has one core, so libraries' own thread pools would only get in each other's way.
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_START_SECONDS = 300  # for a worker's start and its imports, which no call's deadline includes


class _Worker:
    def __init__(self, number: int) -> None:
        self.number = number
        variables = {"PYTHONPATH": os.pathsep.join(sys.path), WORKER_NUMBER: str(number)}
        self.connection, worker_end = Pipe()
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "worldloom.engines.worker", str(worker_end.fileno())],
            stdin=subprocess.PIPE,  # never written to: the worker ends when it closes
            pass_fds=[worker_end.fileno()],
            env=ONE_THREAD | dict(os.environ) | variables,
        )
        worker_end.close()
        self.position = -1
        self.due = 0.0

    def begin(self, position: int, call: Call, deadline: float) -> None:
        self.position, self.due = position, time.monotonic() + _START_SECONDS + deadline
        try:
            self.connection.send_bytes(pack(call))
        except ConnectionError:
            self.process.kill()  # it died while idle; collecting the result will say so

    def collect(self) -> Any:
        try:
            return self.connection.recv()
        except (EOFError, OSError):
            status = self.end()
            cause = "was killed, perhaps for lack of memory" if status == -9 else "crashed"
            return Failure(f"the worker process {cause} (status {status})")

    def end(self) -> int:
        self.process.kill()
        self.process.communicate()
        self.connection.close()
        return self.process.returncode


class WorkerPool:
    """Workers start when there is work for them, and stay for the next map."""

    def __init__(self, size: int, attempts: int) -> None:
        self._size = size
        self._attempts = attempts
        self._idle: list[_Worker] = []
        self._busy: dict[Connection, _Worker] = {}
        self._interrupted = threading.Event()

    def map(
        self, calls: Sequence[Call], deadline: float, stage: str = "", most: int | None = None
    ) -> Generator[tuple[int, Any], None, None]:
        waiting, tries, busy = deque(range(len(calls))), Counter[int](), self._busy
        try:
            while waiting or busy:
                while waiting and len(busy) < min(self._size, most or self._size):
                    worker, position = self._free_worker(), waiting.popleft()
                    busy[worker.connection] = worker
                    worker.begin(position, calls[position], deadline)
                if self._interrupted.is_set():
                    raise WorldloomError("the work was cancelled")
                position, result = self._next_result(deadline)
                tries[position] += 1
                if isinstance(result, WorldloomError):
                    raise result
                if isinstance(result, Failure) and tries[position] < self._attempts:
                    waiting.append(position)
                else:
                    yield position, result
        finally:
            while busy:
                busy.popitem()[1].end()

    def interrupt(self) -> None:
        """Abort a map that is running in another thread. The pool cannot be used afterwards."""
        self._interrupted.set()
        for worker in list(self._busy.values()):
            worker.process.kill()

    def close(self) -> None:
        while self._idle:
            self._idle.pop().end()

    def _free_worker(self) -> _Worker:
        while self._idle:
            if (worker := self._idle.pop()).process.poll() is None:
                return worker
            worker.end()  # it died while idle, which is no call's fault
        numbers_in_use = {worker.number for worker in self._busy.values()}
        return _Worker(min(set(range(self._size)) - numbers_in_use))

    def _next_result(self, deadline: float) -> tuple[int, Any]:
        while True:
            first_due = min(self._busy.values(), key=lambda worker: worker.due)
            ready: list[Any] = wait(list(self._busy), max(0.0, first_due.due - time.monotonic()))
            if not ready:
                self._busy.pop(first_due.connection).end()
                error = f"the work item exceeded its deadline of {deadline:g} s"
                return first_due.position, Failure(error, timed_out=True)
            worker = self._busy[ready[0]]
            result = worker.collect()
            if isinstance(result, Heartbeat):
                worker.due = time.monotonic() + deadline
                continue
            del self._busy[ready[0]]
            if not worker.connection.closed:
                self._idle.append(worker)
            return worker.position, result
