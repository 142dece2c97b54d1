"""Connecting to a Ray cluster, or starting a private one."""

import logging
import math
import os
import signal
import site
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import ray
from ray._private import ray_constants
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

from worldloom.core.errors import InputError, WorldloomError
from worldloom.core.util.machine import available_cores
from worldloom.engines.distributed import Distributed, RuntimeEnv
from worldloom.engines.engine import Workload
from worldloom.engines.ray.workers import room_for

_OBJECT_STORE_BYTES = 200 << 20  # it holds only descriptions of work items, and their records
_PRIVATE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, or Ray listens on every network
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    "RAY_worker_niceness": "0",  # as on the local engine; Ray's default starves on a busy machine
}


@contextmanager
def session(engine: Distributed, address: str | None, workload: Workload) -> Iterator[RuntimeEnv]:
    """Connect, and yield the workers' runtime env. An existing connection is used and left open."""
    if ray.is_initialized():
        yield engine.remote_runtime_env(workload, secrets=True)
    elif address:
        with _connection(f"join the Ray cluster at {address}", address=address):
            yield engine.remote_runtime_env(workload, secrets=True)
    else:
        with _private_ray(engine, workload):
            _check_room(engine, workload)
            yield replace(engine.local_runtime_env(), variables={"HOME": str(Path.home())})


@contextmanager
def _private_ray(engine: Distributed, workload: Workload) -> Iterator[None]:
    widest = max(engine.resources_of(stage).cpus for stage in ("default", *workload.stages))
    cores = engine.workers * widest if engine.workers else max(available_cores(), widest)
    with tempfile.TemporaryDirectory(prefix="worldloom-ray-") as home:
        # Without this file Ray asks the clouds' metadata services where it is, whatever its flags.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        with (
            _own_token(),
            _connection(
                "start Ray",
                variables=_PRIVATE | {"HOME": home, "PYTHONUSERBASE": site.getuserbase()},
                address="local",
                num_cpus=math.ceil(cores),
                include_dashboard=False,
                object_store_memory=_OBJECT_STORE_BYTES,
                _node_ip_address="127.0.0.1",
            ),
        ):
            yield


@contextmanager
def _own_token() -> Iterator[None]:
    """A private Ray makes its own token, and a process remembers the first that it has read."""
    AuthenticationTokenLoader.instance().reset_cache()
    try:
        yield
    finally:
        AuthenticationTokenLoader.instance().reset_cache()


@contextmanager
def _connection(
    purpose: str, variables: dict[str, str] | None = None, **options: Any
) -> Iterator[None]:
    on_termination = signal.getsignal(signal.SIGTERM)
    try:
        try:
            with _temporary_variables(variables or {}):
                ray.init(logging_level=logging.WARNING, **options)
        except Exception as error:
            raise WorldloomError(f"cannot {purpose}: {error}") from error
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_termination)  # Ray's own handler would exit silently
        yield
    finally:
        ray.shutdown()


@contextmanager
def _temporary_variables(variables: dict[str, str]) -> Iterator[None]:
    """Set variables for the processes that Ray starts, and restore them afterwards."""
    before, spans_machines = dict(os.environ), ray_constants.ENABLE_RAY_CLUSTER
    os.environ.update(variables)
    if variables.get(ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR) == "0":
        ray_constants.ENABLE_RAY_CLUSTER = False  # Ray read the variable when it was imported
    try:
        yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = spans_machines
        for name in variables:
            del os.environ[name]
        os.environ.update({name: before[name] for name in variables if name in before})


def _check_room(engine: Distributed, workload: Workload) -> None:
    """A private Ray cannot grow, so a work item that does not fit would wait for ever."""
    for stage in workload.stages:
        if not room_for(resources := engine.resources_of(stage)):
            raise InputError(
                f"this machine has no room for a work item of {stage} ({resources}); lower "
                "engine.resources, or join a cluster with engine.address"
            )
