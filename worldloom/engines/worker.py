"""A worker process. Every engine runs its calls in these, so that a hung call can be killed."""

import gc
import pickle
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from worldloom.core.util import heartbeat
from worldloom.core.util.processes import exit_with_parent
from worldloom.engines.engine import Heartbeat, attempt

_WORK_PER_FULL_COLLECTION = 50  # as a multiple of its cost, which is about a tenth of a second
_OLDEST_GENERATION = 2
_HEARTBEAT_SECONDS = 0.5


class _GarbageCollector:
    """Frees what calls leave in reference cycles.

    Python collects by object count, and a handful of objects may hold a mesh or a block's tables.
    """

    def __init__(self) -> None:
        self._full_collection_due = 0.0

    @contextmanager
    def around_call(self) -> Iterator[None]:
        """Collect the call's own objects, which is quick, and occasionally older objects too."""
        gc.freeze()
        gc.callbacks.append(_thaw_for_full_collection)
        yield
        gc.callbacks.remove(_thaw_for_full_collection)
        if (started := time.process_time()) < self._full_collection_due:
            gc.collect()
            return
        gc.unfreeze()
        gc.collect()
        self._full_collection_due = started + _WORK_PER_FULL_COLLECTION * (
            time.process_time() - started
        )


def _thaw_for_full_collection(phase: str, collection: dict[str, int]) -> None:
    """A call that collects must reach older objects too, such as the weights that it replaces."""
    if phase == "start" and collection["generation"] == _OLDEST_GENERATION:
        gc.unfreeze()


class _DriverChannel:
    """The connection to the driver. Thread-safe, since a call's threads send heartbeats."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._lock = threading.Lock()
        self._last_heartbeat: float | None = None  # None between calls

    def begin(self) -> None:
        with self._lock:
            self._send_heartbeat()

    def beat(self) -> None:
        with self._lock, suppress(ConnectionError):
            if (
                self._last_heartbeat
                and time.monotonic() - self._last_heartbeat >= _HEARTBEAT_SECONDS
            ):
                self._send_heartbeat()

    def end(self, result: Any) -> None:
        with self._lock:
            self._last_heartbeat = None
            self._connection.send(result)

    def _send_heartbeat(self) -> None:
        self._last_heartbeat = time.monotonic()
        self._connection.send(Heartbeat())


def serve(connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the driver's to handle
    exit_with_parent()
    channel, collector = _DriverChannel(connection), _GarbageCollector()
    heartbeat.listeners.append(channel.beat)
    try:
        while True:
            with collector.around_call():
                channel.end(attempt(partial(_run_call, connection.recv_bytes(), channel)))
    except (EOFError, ConnectionError):
        return


def _run_call(message: bytes, channel: _DriverChannel) -> Any:
    call = pickle.loads(message)  # which imports what the call needs
    channel.begin()
    return call()


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
