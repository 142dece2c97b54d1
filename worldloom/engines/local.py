"""The local engine."""

from contextlib import closing

from worldloom.core.util.machine import available_cores
from worldloom.engines.engine import Engine, Workload
from worldloom.engines.pool import WorkerPool


class Local(Engine):
    """Worker processes on this machine."""

    @property
    def size(self) -> int:
        return self.workers or available_cores()

    def start(self, workload: Workload | None = None) -> closing[WorkerPool]:
        return closing(WorkerPool(self.size, self.attempts))
