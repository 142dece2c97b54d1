"""The driver's Prometheus metrics. docs/guides/monitoring.md lists them."""

import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from worldloom.core.errors import InputError
from worldloom.core.settings import Json
from worldloom.pipeline.monitoring.monitor import Monitor
from worldloom.pipeline.recipe.cluster import METRICS_VARIABLE

Samples = Iterable[tuple[dict[str, str], float]]


@contextmanager
def exposed_metrics(monitor: Monitor) -> Iterator[Callable[[Json], None] | None]:
    """Serve `/metrics` where the variable says. Gives a function that takes each new status."""
    if not (address := os.environ.get(METRICS_VARIABLE)):
        yield None
        return
    from prometheus_client import CollectorRegistry, start_http_server

    parts = re.fullmatch(r"(?:\[?(.+?)\]?:)?(\d{1,5})", address)
    if not parts or int(parts[2]) > 65535:
        raise InputError(f"{METRICS_VARIABLE} should be PORT or HOST:PORT, not {address!r}")
    registry, collector = CollectorRegistry(), _Collector(monitor)
    registry.register(collector)
    try:
        server, _ = start_http_server(int(parts[2]), parts[1] or "127.0.0.1", registry)
    except OSError as error:  # no reason to end a run
        logging.getLogger("worldloom").warning("no metrics are served at %s: %s", address, error)
        yield None
        return
    try:
        yield collector.update
    finally:
        server.shutdown()
        server.server_close()


class _Collector:
    """Scrapes read the latest status, and never the log, which the driver's thread changes."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor, self._status = monitor, dict[str, Any]()

    def update(self, status: Json) -> None:
        self._status = status

    def collect(self) -> Iterator[Any]:
        from prometheus_client import Metric

        for name, text, samples in self._series() if self._status else ():
            kind = "counter" if name.endswith("_total") else "gauge"
            metric = Metric(f"worldloom_{name}".removesuffix("_total"), text, kind)
            for labels, value in samples:
                metric.add_sample(
                    f"worldloom_{name}", {"run": self._status["name"], **labels}, value
                )
            yield metric

    def _series(self) -> Iterator[tuple[str, str, Samples]]:
        status, now = self._status, self._monitor.progress()
        rows = {name: table["rows"] for name, table in status["tables"].items()}
        yield "rows", "Committed rows.", _by("table", rows)
        yield "episodes_total", "Committed episodes.", _by("stop_reason", status["stop_reasons"])
        for key, whose in ("seconds", "Wall"), ("cpu_seconds", "Workers' CPU"):
            times = {stage: timing[key] for stage, timing in status["stages"].items()}
            yield f"stage_{key}_total", f"{whose} time of committed stages.", _by("stage", times)
        latest = {name: v for round in status["rounds"] for name, v in round["metrics"].items()}
        yield "metric", "The latest value of each of the run's metrics.", _by("name", latest)
        if now:
            labels = {"stage": now.stage, "unit": now.unit}
            yield "round", "The round at work.", [({}, now.round)]
            yield "work_done", "Work that the present stage has done.", [(labels, now.done)]
            yield "work_planned", "All work of the present stage.", [(labels, now.total)]
        if now and now.seconds_left is not None:
            yield "remaining_seconds", "Estimated time to the run's end.", [({}, now.seconds_left)]


def _by(label: str, values: dict[str, float]) -> Samples:
    return [({label: key}, value) for key, value in values.items()]
