"""The Beam engine."""

import importlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager

from worldloom.core.errors import import_extra
from worldloom.engines.beam.settings import BeamSettings
from worldloom.engines.engine import Workers, Workload
from worldloom.storage.files import is_url


class Beam(BeamSettings):
    """Beam pipelines, on this machine or on a runner such as Dataflow, Flink or Spark."""

    def check_installed(self) -> None:
        # On import, Beam warns of connectors that we do not use, and would set up logging to do so.
        logging.root.addHandler(silence := logging.NullHandler())
        try:
            import_extra("apache_beam", "beam")
        finally:
            logging.root.removeHandler(silence)

    def obstacle(self, workload: Workload) -> str | None:
        if "runner" in self.options:
            return "give `runner` beside `options`, not among them"
        if self._runner_is("dataflow") and workload.local_paths:
            path = workload.local_paths[0] if is_url(workload.output) else workload.output
            return f"Dataflow's machines cannot see {path}; use a URL such as gs://bucket/prefix"
        if self._runner_is("dataflow") and not _has_googles_clients():
            return "Dataflow needs Google's clients; run: pip install 'apache-beam[gcp]'"
        if any(resources.gpus for resources in self.resources.values()):
            return (
                "Beam cannot reserve a GPU for a work item; use the ray engine, or leave `gpus` "
                "out and give every worker a GPU through the runner's own `options`"
            )
        return super().obstacle(workload) or self._invalid_option()

    def launches(self, workload: Workload) -> int:
        return workload.maps

    @contextmanager
    def start(self, workload: Workload) -> Iterator[Workers]:
        self.check_installed()
        from worldloom.engines.beam.workers import BeamWorkers

        workers = BeamWorkers(self, workload)
        try:
            yield workers
        finally:
            workers.close()


def _has_googles_clients() -> bool:
    """This is the import with which Beam's Dataflow runner fails at its first launch."""
    try:
        importlib.import_module("apache_beam.runners.dataflow.internal.apiclient")
    except ImportError:
        return False
    return True
