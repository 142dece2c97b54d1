"""Worker processes on this machine.

The standard library's pools cannot end one hung worker, lose all work when one dies, and import
the user's main script anew in each. Hence this small one.
"""

import os
import subprocess
import sys
import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any

from worldloom.core.errors import WorldloomError
from worldloom.pipeline.engines.engine import Call, Engine, Failure

# Each worker has one core, so libraries' own thread pools would only get in each other's way.
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Local(Engine):
    """Worker processes on this machine."""

    @contextmanager
    def start(self) -> Iterator["Pool"]:
        pool = Pool(self.workers or available_cores(), self.attempts)
        try:
            yield pool
        finally:
            pool.close()


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


class _Worker:
    def __init__(self) -> None:
        self.connection, theirs = Pipe()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "worldloom.pipeline.engines.worker", str(theirs.fileno())],
            stdin=subprocess.PIPE,  # never written to: the worker ends when it closes
            pass_fds=[theirs.fileno()],
            env=ONE_THREAD | dict(os.environ) | {"PYTHONPATH": os.pathsep.join(sys.path)},
        )
        theirs.close()
        self.position = -1
        self.due = 0.0

    def begin(self, position: int, call: Call, deadline: float) -> None:
        self.position, self.due = position, time.monotonic() + deadline
        try:
            self.connection.send(call)
        except ConnectionError:
            self._process.kill()  # it died while idle; collecting the result will say so

    def collect(self) -> Any:
        try:
            return self.connection.recv()
        except (EOFError, ConnectionError):
            status = self.end()
            cause = "was killed, perhaps for lack of memory" if status == -9 else "crashed"
            return Failure(f"its worker {cause} (status {status})")

    def end(self) -> int:
        self._process.kill()
        self._process.communicate()
        self.connection.close()
        return self._process.returncode


class Pool:
    """Workers start when there is work for them."""

    def __init__(self, size: int, attempts: int) -> None:
        self._size = size
        self._attempts = attempts
        self._idle: list[_Worker] = []

    def map(self, calls: Sequence[Call], deadline: float) -> Iterator[tuple[int, Any]]:
        waiting, tries = deque(range(len(calls))), Counter[int]()
        busy: dict[Connection, _Worker] = {}
        try:
            while waiting or busy:
                while waiting and len(busy) < self._size:
                    worker, position = (
                        self._idle.pop() if self._idle else _Worker(),
                        waiting.popleft(),
                    )
                    busy[worker.connection] = worker
                    worker.begin(position, calls[position], deadline)
                position, result = self._next_result(busy, deadline)
                tries[position] += 1
                if isinstance(result, WorldloomError):
                    raise result
                if isinstance(result, Failure) and tries[position] < self._attempts:
                    waiting.append(position)
                else:
                    yield position, result
        finally:
            for worker in busy.values():
                worker.end()

    def close(self) -> None:
        while self._idle:
            self._idle.pop().end()

    def _next_result(self, busy: dict[Connection, _Worker], deadline: float) -> tuple[int, Any]:
        first_due = min(busy.values(), key=lambda worker: worker.due)
        ready: list[Any] = wait(list(busy), max(0.0, first_due.due - time.monotonic()))
        if not ready:
            busy.pop(first_due.connection).end()
            return first_due.position, Failure(f"it passed its deadline of {deadline:g} s")
        worker = busy[ready[0]]
        result = worker.collect()
        del busy[ready[0]]
        if not worker.connection.closed:
            self._idle.append(worker)
        return worker.position, result
