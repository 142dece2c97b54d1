"""Bounds that turn a hang or a flood of memory into a failed test."""

import resource
import signal
from contextlib import contextmanager

import psutil

_HANG = 30  # CPU seconds, which load does not change; nothing here should take a tenth of it


class Hang(BaseException):
    """No handler for Exception in the code under test may swallow it."""


@contextmanager
def no_hang():
    def stop(*_):
        raise Hang

    before = signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, _HANG)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


@contextmanager
def memory_capped(megabytes=300):
    """Asking for more than this, beyond what the process has now, raises MemoryError."""
    before = resource.getrlimit(resource.RLIMIT_AS)
    cap = psutil.Process().memory_info().vms + megabytes * 10**6
    resource.setrlimit(resource.RLIMIT_AS, (cap, before[1]))
    try:
        with no_hang():
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)
