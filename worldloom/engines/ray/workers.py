"""Runs calls as Ray tasks."""

import logging
import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from typing import Any

import ray
from ray.exceptions import OutOfMemoryError, RayError, RayTaskError

from worldloom.core.errors import WorldloomError
from worldloom.engines.distributed import Distributed, Resources, RuntimeEnv
from worldloom.engines.engine import Call, Failure, pack
from worldloom.engines.hosting import PickledCall, borrowed_pool

_MIN_IN_FLIGHT = 16  # pending Ray tasks are what makes an empty cluster scale up
_SECONDS_BETWEEN_COUNTS = 2.0
_SECONDS_TO_GO_DOWN = 1.0
_MAX_NODE_LOSSES = 20  # under one call, after which the call is probably the cause

_log = logging.getLogger("worldloom")


class RayWorkers:
    def __init__(self, engine: Distributed, runtime_env: RuntimeEnv) -> None:
        self._engine = engine
        self._runtime_env = ray.put(runtime_env)
        # Ray cannot tell a lost machine from a call's own failure, so its retries are off.
        self._host = ray.remote(max_retries=0, max_calls=0)(host)

    def map(
        self, calls: Sequence[Call], deadline: float, stage: str = "", most: int | None = None
    ) -> Iterator[tuple[int, Any]]:
        resources, attempts = self._engine.resources_of(stage), self._engine.attempts
        task = self._host.options(
            name=stage or "call",
            num_cpus=resources.cpus,
            num_gpus=resources.gpus,
            memory=_amounts(resources).get("memory"),
        )
        most = min(filter(None, (most, self._engine.workers)), default=None)
        window, retries = _Window(resources, most), _Retries(attempts)
        waiting, in_flight = deque(range(len(calls))), dict[Any, int]()
        try:
            while waiting or in_flight:
                for _ in range(min(window.size() - len(in_flight), len(waiting))):
                    position = waiting.popleft()
                    call = pack(calls[position])
                    in_flight[task.remote(self._runtime_env, call, deadline, attempts)] = position
                for reference in _finished(list(in_flight)):
                    position = in_flight.pop(reference)
                    try:
                        result = ray.get(reference)
                    except RayError as error:
                        if (result := retries.classify(position, error)) is None:
                            waiting.appendleft(position)
                            continue
                    if isinstance(result, WorldloomError):
                        raise result
                    yield position, result
        finally:
            for reference in in_flight:
                ray.cancel(reference, force=True)


def host(runtime_env: RuntimeEnv, call: bytes, deadline: float, attempts: int) -> Any:
    """Runs in one of Ray's workers."""
    try:
        with borrowed_pool(runtime_env, attempts) as pool:
            [(_, result)] = pool.map([PickledCall(call)], deadline)
    except WorldloomError as error:
        return error
    if isinstance(result, Failure) and not result.traceback:
        # A machine that is going down may end the worker first. That must not count as a failure.
        time.sleep(_SECONDS_TO_GO_DOWN)
    return result


def room_for(resources: Resources) -> int:
    """How many work items of this size the cluster's present nodes can run at once."""
    amounts = _amounts(resources).items()
    return sum(
        min(int(node["Resources"].get(name, 0) / amount + 1e-9) for name, amount in amounts)
        for node in ray.nodes()
        if node["Alive"]
    )


class _Window:
    """How many calls may be in flight: more than fit, so that an autoscaler sees the demand."""

    def __init__(self, resources: Resources, workers: int | None) -> None:
        self._resources, self._workers = resources, workers
        self._room: int | None = None
        self._next_count = 0.0

    def size(self) -> int:
        if time.monotonic() >= self._next_count:
            self._next_count = time.monotonic() + _SECONDS_BETWEEN_COUNTS
            before, self._room = self._room, room_for(self._resources)
            if self._room == 0 and before != 0:
                _log.warning(
                    "waiting for a Ray node with room for a work item (%s)", self._resources
                )
        size = max(2 * (self._room or 0), _MIN_IN_FLIGHT)
        return min(size, self._workers or size)


class _Retries:
    """Classifies the errors that come from Ray itself, and not from a call."""

    def __init__(self, attempts: int) -> None:
        self._attempts = attempts
        self._evictions, self._losses = Counter[int](), Counter[int]()

    def classify(self, position: int, error: RayError) -> Failure | WorldloomError | None:
        """None means that the call is retried."""
        if isinstance(error, RayTaskError):
            return WorldloomError(
                f"a Ray worker cannot run Worldloom; is it installed on every node?\n{error}"
            )
        if isinstance(error, OutOfMemoryError):
            self._evictions[position] += 1
            if self._evictions[position] < self._attempts:
                return None
            return Failure("Ray killed the worker for lack of memory; set memory_gb in `resources`")
        self._losses[position] += 1
        if self._losses[position] < _MAX_NODE_LOSSES:
            return None
        return WorldloomError(
            f"a work item has lost its machine {_MAX_NODE_LOSSES} times, so it may need more "
            f"memory than `resources` reserves. Ray said: {error}"
        )


def _finished(references: list[Any]) -> list[Any]:
    """The references that are ready, after a short wait for the first."""
    ray.wait(references, timeout=_SECONDS_BETWEEN_COUNTS)
    return ray.wait(references, num_returns=len(references), timeout=0)[0]


def _amounts(resources: Resources) -> dict[str, float]:
    amounts = {"CPU": resources.cpus, "GPU": resources.gpus, "memory": resources.memory_bytes}
    return {name: amount for name, amount in amounts.items() if amount}
