"""Freeing what a worker's calls leave in reference cycles.

Python collects by the number of objects, and a handful may hold a mesh or a block's tables.
"""

import gc
import time
from collections.abc import Iterator
from contextlib import contextmanager

_WORK_PER_FULL_SWEEP = 50  # as a multiple of its cost, which is about a tenth of a second
_OLDEST_GENERATION = 2


class GarbageCollector:
    def __init__(self) -> None:
        self._full_sweep_due = 0.0

    @contextmanager
    def around_call(self) -> Iterator[None]:
        """Sweeps a call's own objects, which is quick, and older ones now and then."""
        gc.freeze()
        gc.callbacks.append(_thaw_for_full_collection)
        yield
        gc.callbacks.remove(_thaw_for_full_collection)
        if (started := time.process_time()) < self._full_sweep_due:
            gc.collect()
            return
        gc.unfreeze()
        gc.collect()
        self._full_sweep_due = started + _WORK_PER_FULL_SWEEP * (time.process_time() - started)


def _thaw_for_full_collection(phase: str, collection: dict[str, int]) -> None:
    """A call that collects must reach older objects too, such as the weights that it replaces."""
    if phase == "start" and collection["generation"] == _OLDEST_GENERATION:
        gc.unfreeze()
