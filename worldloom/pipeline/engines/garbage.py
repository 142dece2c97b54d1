"""Freeing what a worker's calls leave in reference cycles.

Python collects by the number of objects, and a handful may hold a mesh or a block's tables.
"""

import gc
import time
from collections.abc import Iterator
from contextlib import contextmanager

_WORK_PER_FULL_SWEEP = 50  # as a multiple of its cost, which is a tenth of a second or more


class Sweeper:
    def __init__(self) -> None:
        self._full_sweep_due = 0.0

    @contextmanager
    def around_call(self) -> Iterator[None]:
        """Sweeps a call's own objects, which is quick, and older ones now and then."""
        gc.freeze()
        yield
        if (started := time.process_time()) < self._full_sweep_due:
            gc.collect()
            return
        gc.unfreeze()
        gc.collect()
        self._full_sweep_due = started + _WORK_PER_FULL_SWEEP * (time.process_time() - started)
