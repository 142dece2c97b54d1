"""The side of a cluster engine that runs in Ray's or Beam's own processes.

Those processes only host a `WorkerPool`, whose workers run the calls. Deadlines, retries and
crashes therefore work alike on every engine, and a lost host never counts against a call.
"""

import os
import pickle
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from worldloom.engines.distributed import RuntimeEnv
from worldloom.engines.engine import Call
from worldloom.engines.pool import WorkerPool

_lock = threading.Lock()
_unpacked: dict[str, object] = {}  # by runtime env id
_idle_pools: dict[tuple[object, ...], list[WorkerPool]] = defaultdict(list)


class PickledCall:
    """A pickled call, which a host passes on without importing what the call needs."""

    def __init__(self, data: bytes) -> None:
        self._data = data

    def __call__(self) -> Any:
        return pickle.loads(self._data)()

    def __reduce__(self) -> tuple[Callable[[bytes], Call], tuple[bytes]]:
        return pickle.loads, (self._data,)


@contextmanager
def borrowed_pool(runtime_env: RuntimeEnv, attempts: int) -> Iterator[WorkerPool]:
    """A pool of one worker. It stays in this process afterwards, with its scenes loaded."""
    # A worker cannot change its GPU or its number of threads, but Ray may assign it others.
    devices = map(os.environ.get, ("CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS"))
    key = (runtime_env.id, attempts, *devices)
    close_idle_pools(keep=key)
    with _lock:
        if runtime_env.id not in _unpacked:
            _unpacked[runtime_env.id] = runtime_env.unpack()
        pool = _idle_pools[key].pop() if _idle_pools[key] else WorkerPool(1, attempts)
    try:
        yield pool
    finally:
        with _lock:
            _idle_pools[key].append(pool)


def close_idle_pools(keep: object = None) -> None:
    with _lock:
        for key in set(_idle_pools) - {keep}:
            for pool in _idle_pools.pop(key):
                pool.close()
