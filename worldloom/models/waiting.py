"""Deadlines that leave out the time spent waiting for a model.

A slow or absent model is no fault of the episode that waits for it, and clients have limits of
their own.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from worldloom.core.util.heartbeat import beat

_running = threading.local()


class Clock:
    """Counts the seconds of the thread that last started it. Any thread may read it."""

    def __init__(self) -> None:
        self._state: tuple[float, float | None] = (0.0, None)  # counted, and running since

    def start(self) -> None:
        _running.clock = self
        self._state = (self.seconds, time.monotonic())

    def stop(self) -> None:
        _running.clock = None
        self._state = (self.seconds, None)

    @property
    def seconds(self) -> float:
        counted, since = self._state
        return counted if since is None else counted + time.monotonic() - since


@contextmanager
def waiting() -> Iterator[None]:
    """Holds this thread's clock, if it has one, and renews its task's deadline at the end."""
    clock: Clock | None = getattr(_running, "clock", None)
    if clock:
        clock.stop()
    try:
        yield
    finally:
        beat()
        if clock:
            clock.start()
