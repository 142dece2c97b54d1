"""The Beam engine."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from worldloom.core.errors import import_extra
from worldloom.core.util.machine import available_cores
from worldloom.engines.distributed import Distributed
from worldloom.engines.engine import Workers, Workload
from worldloom.storage.files import is_url

Option = str | int | float | bool


class Beam(Distributed):
    """Beam pipelines, on this machine or on a runner such as Dataflow, Flink or Spark."""

    runner: str = "FnApiRunner"
    """Beam's name for it. The default runs on this machine and downloads nothing."""
    options: dict[str, Option | list[Option]] = {}
    """Pipeline options, named as on Beam's command line but without the dashes."""

    def check_installed(self) -> None:
        # On import, Beam warns of connectors that we do not use, and would set up logging to do so.
        logging.root.addHandler(silence := logging.NullHandler())
        try:
            import_extra("apache_beam", "beam")
        finally:
            logging.root.removeHandler(silence)

    def obstacle(self, workload: Workload) -> str | None:
        from worldloom.engines.beam.options import fault_in_options

        if "runner" in self.options:
            return "give `runner` beside `options`, not among them"
        if self._runner_is("dataflow") and workload.local_paths:
            path = workload.local_paths[0] if is_url(workload.output) else workload.output
            return f"Dataflow's machines cannot see {path}; use a URL such as gs://bucket/prefix"
        if any(resources.gpus for resources in self.resources.values()):
            return (
                "Beam cannot reserve a GPU for a task; use the ray engine, or leave `gpus` out and "
                "give every worker a GPU through the runner's own `options`"
            )
        return super().obstacle(workload) or fault_in_options(self)

    def launches(self, workload: Workload) -> int:
        return workload.maps

    @property
    def size(self) -> int | None:
        return self.workers or (available_cores() if self.in_this_process else None)

    @property
    def on_this_machine(self) -> bool:
        return self._runner_is("fnapi") or self._runner_is("direct")

    @property
    def in_this_process(self) -> bool:
        """Whether Beam runs a pipeline as one bundle, and leaves spreading it to our own pool."""
        mode = self.options.get("direct_running_mode", "in_memory")
        alone = mode == "in_memory" and "direct_num_workers" not in self.options
        return self._runner_is("fnapi") and alone

    @contextmanager
    def start(self, workload: Workload) -> Iterator[Workers]:
        self.check_installed()
        from worldloom.engines.beam.workers import BeamWorkers

        workers = BeamWorkers(self, workload)
        try:
            yield workers
        finally:
            workers.close()

    def _runner_is(self, name: str) -> bool:
        return self.runner.rpartition(".")[2].lower().removesuffix("runner") == name
