"""Holding a worker to its part of each model's `concurrency`."""

import math
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from fractions import Fraction
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from worldloom.models.model import Model

# A worker runs one task at a time, and all of that task's threads draw on the same part.
_part: Fraction | None = None
_semaphores: dict[tuple[str, str, int], threading.Semaphore] = {}


@contextmanager
def sharing(part: Fraction) -> Iterator[None]:
    """While a task plays its part of a run's episodes, it has that part of every limit."""
    global _part
    _part = part
    try:
        yield
    finally:
        _part = None
        _semaphores.clear()


def slot_of(model: "Model") -> AbstractContextManager[object]:
    """To hold during a request. A worker always has at least one."""
    if (part := _part) is None:
        return nullcontext()
    semaphore = threading.Semaphore(max(1, math.floor(model.concurrency * part)))
    key = (type(model).__qualname__, model.model, model.concurrency)
    return _semaphores.setdefault(key, semaphore)
