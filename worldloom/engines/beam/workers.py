"""Runs each map as one Beam pipeline."""

import math
import threading
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from typing import Any

import apache_beam as beam
from apache_beam.metrics import Metrics

from worldloom.core.errors import WorldloomError
from worldloom.engines.beam.mailbox import Mailbox
from worldloom.engines.beam.settings import BeamSettings
from worldloom.engines.distributed import RuntimeEnv
from worldloom.engines.engine import Call, Failure, Workload, pack
from worldloom.engines.hosting import PickledCall, borrowed_pool, close_idle_pools
from worldloom.engines.pool import WorkerPool
from worldloom.storage.records import WorkRecord

_POLL_SECONDS = 1.0
NAMESPACE = "worldloom"  # of the counters

# By runtime env id. A pipeline in the driver's process uses this pool, which outlasts it.
_driver_pools: dict[str, WorkerPool] = {}


class BeamWorkers:
    def __init__(self, engine: BeamSettings, workload: Workload) -> None:
        self.counters: Counter[str] = Counter()  # over all pipelines so far
        self._engine, self._output = engine, workload.output
        self._pool: WorkerPool | None = None
        # A runner stores and shows its pipelines, so a secret goes along only if it is named.
        self._runtime_env = (
            engine.local_runtime_env()
            if engine.on_this_machine
            else engine.remote_runtime_env(workload, secrets=False)
        )
        self._renew_pool()

    def map(
        self, calls: Sequence[Call], deadline: float, stage: str = "", most: int | None = None
    ) -> Iterator[tuple[int, Any]]:
        # A runner cannot limit concurrent calls, so each batch of `most` is its own pipeline.
        is_within = most is None or (self._pool and most >= (self._engine.size or 0))
        size = (None if is_within else most) or len(calls) or 1
        for first in range(0, len(calls), size):
            with closing(self._launch(calls[first : first + size], deadline, stage)) as results:
                yield from ((first + position, result) for position, result in results)

    def _launch(
        self, calls: Sequence[Call], deadline: float, stage: str
    ) -> Generator[tuple[int, Any], None, None]:
        missing = set(range(len(calls)))
        with closing(Mailbox(self._output)) as mailbox:
            launch = _Launch(self._pipeline(calls, deadline, stage, mailbox))
            try:
                for position, result in launch.follow(mailbox):
                    if isinstance(result, WorldloomError):
                        raise result
                    if position in missing:  # a runner may repeat a bundle
                        missing.remove(position)
                        yield position, result
            except BaseException:
                self._cancel(launch)
                raise
        self.counters += launch.counters
        if missing:
            raise WorldloomError(
                f"the Beam pipeline ended with no result for {len(missing):,} work items; check "
                f"that its workers can reach {self._output}, and run the command again to resume"
            )

    def close(self) -> None:
        if pool := _driver_pools.pop(self._runtime_env.id, None):
            pool.close()
        close_idle_pools()

    def _pipeline(
        self, calls: Sequence[Call], deadline: float, stage: str, mailbox: Mailbox
    ) -> beam.Pipeline:
        pipeline = beam.Pipeline(options=self._engine.pipeline_options(stage))
        batch = len(calls) if self._pool else 1
        run = beam.ParDo(RunCalls(self._runtime_env, mailbox, deadline, self._engine.attempts))
        _ = (
            pipeline
            | "Tasks" >> beam.Create(list(enumerate(map(pack, calls))), reshuffle=False)
            # Otherwise the runner fuses the calls to their source, and runs all on one worker.
            | "Spread" >> beam.Reshuffle()
            | "Batch" >> beam.BatchElements(batch, batch, record_metrics=False)
            | (stage.title() or "Map") >> run.with_resource_hints(**self._hints(stage))
        )
        return pipeline

    def _hints(self, stage: str) -> dict[str, Any]:
        resources = self._engine.resources_of(stage)
        cores = {"cpu_count": math.ceil(resources.cpus)} if resources.cpus > 1 else {}
        return cores | ({"min_ram": resources.memory_bytes} if resources.memory_gb else {})

    def _cancel(self, launch: "_Launch") -> None:
        if self._pool is None:
            launch.cancel()
            return
        self._pool.interrupt()
        launch.wait()
        self._pool.close()
        self._renew_pool()

    def _renew_pool(self) -> None:
        if self._engine.in_this_process:
            self._pool = WorkerPool(self._engine.size or 1, self._engine.attempts)
            _driver_pools[self._runtime_env.id] = self._pool


class _Launch:
    """A running pipeline. It has a thread, since some runners return only when it has ended."""

    def __init__(self, pipeline: beam.Pipeline) -> None:
        self.counters: Counter[str] = Counter()
        self._job: Any = None
        self._error: Exception | None = None
        self._done = threading.Event()
        threading.Thread(target=self._run, args=[pipeline], daemon=True).start()

    def follow(self, mailbox: Mailbox) -> Iterator[tuple[int, Any]]:
        while not self._done.wait(_POLL_SECONDS):
            yield from mailbox.collect()
        yield from mailbox.collect()
        if self._error:
            cause = str(self._error).strip().rpartition("\n")[2].partition(" [while running")[0]
            raise WorldloomError(f"the Beam pipeline failed: {cause}") from self._error

    def wait(self) -> None:
        self._done.wait()

    def cancel(self) -> None:
        """If the runner cannot cancel, the closed mailbox makes its workers skip the rest."""
        if self._job and not self._done.is_set():
            with suppress(Exception):
                self._job.cancel()

    def _run(self, pipeline: beam.Pipeline) -> None:
        try:
            self._job = pipeline.run()
            self._job.wait_until_finish()
            with suppress(NotImplementedError):  # not every runner reports counters
                metrics_filter = beam.metrics.MetricsFilter().with_namespace(NAMESPACE)
                for counter in self._job.metrics().query(metrics_filter)["counters"]:
                    self.counters[counter.key.metric.name] += counter.result or 0
        except Exception as error:
            self._error = error
        finally:
            self._done.set()


class RunCalls(beam.DoFn):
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
        pool = _driver_pools.get(self._runtime_env.id)
        return nullcontext(pool) if pool else borrowed_pool(self._runtime_env, self._attempts)


def _count(result: Any) -> None:
    Metrics.counter(NAMESPACE, "failed_tasks" if isinstance(result, Failure) else "tasks").inc()
    for shard in result.shards if isinstance(result, WorkRecord) else ():
        Metrics.counter(NAMESPACE, f"rows_{shard.table}").inc(shard.rows)
        Metrics.counter(NAMESPACE, "bytes_written").inc(shard.bytes)
