"""Heartbeats from a work item that waits on a model, so that it is not taken for a hung one."""

from collections.abc import Callable

listeners: list[Callable[[], None]] = []  # a worker's, which has its task's deadline start anew


def beat() -> None:
    for listener in listeners:
        listener()
