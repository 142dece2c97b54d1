"""The transform that makes calls."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, nullcontext
from typing import Any

import apache_beam as beam
from apache_beam.metrics import Metrics

from worldloom.core.errors import WorldloomError
from worldloom.engines.beam.mailbox import Mailbox
from worldloom.engines.engine import Failure
from worldloom.engines.hosting import PickledCall, borrowed_pool
from worldloom.engines.pool import WorkerPool
from worldloom.engines.runtime_env import RuntimeEnv
from worldloom.storage.records import WorkRecord

NAMESPACE = "worldloom"  # of the counters

# By kit. A pipeline in the driver's own process uses its pool, which outlasts the pipeline.
drivers_pools: dict[str, WorkerPool] = {}


class MakeCalls(beam.DoFn):
    """Takes batches of numbered, pickled calls, and posts each result as it comes."""

    def __init__(
        self, runtime_env: RuntimeEnv, mailbox: Mailbox, deadline: float, attempts: int
    ) -> None:
        super().__init__()
        self._runtime_env, self._mailbox = runtime_env, mailbox
        self._deadline, self._attempts = deadline, attempts

    def process(self, batch: list[tuple[int, bytes]]) -> Iterator[int]:
        positions, calls = zip(*sorted(batch), strict=True)
        with self._pool() as pool:
            if not self._mailbox.is_open:
                return
            with closing(pool.map(list(map(PickledCall, calls)), self._deadline)) as results:
                try:
                    for number, result in results:
                        _count(result)
                        self._mailbox.post(positions[number], result)
                        yield positions[number]
                except WorldloomError as error:  # raising it would only make the runner try again
                    self._mailbox.post(positions[0], error)

    def _pool(self) -> AbstractContextManager[WorkerPool]:
        own = drivers_pools.get(self._runtime_env.id)
        return nullcontext(own) if own else borrowed_pool(self._runtime_env, self._attempts)


def _count(result: Any) -> None:
    Metrics.counter(NAMESPACE, "failed_tasks" if isinstance(result, Failure) else "tasks").inc()
    for shard in result.shards if isinstance(result, WorkRecord) else ():
        Metrics.counter(NAMESPACE, f"rows_{shard.table}").inc(shard.rows)
        Metrics.counter(NAMESPACE, "bytes_written").inc(shard.bytes)
