"""The Ray engine."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from worldloom.core.errors import import_extra
from worldloom.engines.distributed import Distributed
from worldloom.engines.engine import Workers, Workload


class Ray(Distributed):
    """Ray tasks, on a cluster or on a private Ray that lasts as long as the run."""

    address: str | None = None
    """The cluster to join: HOST:PORT, or `auto` on one of its nodes. By default RAY_ADDRESS."""

    def check_installed(self) -> None:
        import_extra("ray", "ray")

    def obstacle(self, workload: Workload) -> str | None:
        for stage, resources in self.resources.items():
            if any(amount > 1 and amount % 1 for amount in (resources.cpus, resources.gpus)):
                return f"above 1, Ray reserves only whole cores and GPUs (see resources.{stage})"
        return super().obstacle(workload)

    @property
    def cluster_address(self) -> str | None:
        address = self.address or os.environ.get("RAY_ADDRESS")
        return address if address and address != "local" else None

    @contextmanager
    def start(self, workload: Workload) -> Iterator[Workers]:
        self.check_installed()
        from worldloom.engines.ray.session import session
        from worldloom.engines.ray.workers import RayWorkers

        with session(self, self.cluster_address, workload) as runtime_env:
            yield RayWorkers(self, runtime_env)
