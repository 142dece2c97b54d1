"""Signs of life from a task whose pace is a model's, so that it is not taken for one that hangs."""

from collections.abc import Callable

listeners: list[Callable[[], None]] = []  # a worker's, which has its task's deadline start anew


def beat() -> None:
    for listener in listeners:
        listener()
