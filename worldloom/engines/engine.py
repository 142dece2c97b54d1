"""The engine contract, and how a call is packed for a worker and run there."""

import pickle
import traceback
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Annotated, Any, NamedTuple, Protocol

from pydantic import Field

from worldloom.core.errors import WorldloomError
from worldloom.core.plugins import Plugin
from worldloom.core.secrets import Secret, redact, register, registered_in
from worldloom.core.settings import Count

# A call and its result are small and picklable. A call is idempotent, so it may run twice.
Call = Callable[[], Any]


class Failure(NamedTuple):
    """Stands in for the result of a call that raised, hung or killed its worker."""

    error: str
    traceback: str = ""
    timed_out: bool = False


class Heartbeat:
    """A worker's message that its call has started or is making progress. Resets the deadline."""


class Workload(NamedTuple):
    """What an engine may need to know of the work before it starts."""

    output: str
    local_paths: tuple[str, ...] = ()  # files and folders that every worker must be able to see
    stages: tuple[str, ...] = ()
    maps: int = 0  # the minimum number of `Workers.map` calls that the work needs


class Workers(Protocol):
    """A started engine."""

    def map(
        self, calls: Sequence[Call], deadline: float, stage: str = "", most: int | None = None
    ) -> Iterator[tuple[int, Any]]:
        """Run the calls, and yield each one's position and result, in any order.

        `stage` selects the resources that a call reserves. At most `most` calls run at once.

        A call that fails in all its attempts gives a Failure. A WorldloomError is raised at once,
        since trying again would not help.
        """


class Engine(Plugin):
    """Decides where work items run. Override `start`; the other methods are optional checks."""

    workers: Annotated[int, Field(ge=1, le=100_000)] | None = None
    """How many work items run at once. By default one per core of the machine or cluster."""
    attempts: Count = 3
    """How many times a work item is tried before it is set aside."""

    @abstractmethod
    def start(self, workload: Workload) -> AbstractContextManager[Workers]:
        """Start the workers. They last for the whole run, so that their scenes stay loaded."""

    @property
    def size(self) -> int | None:
        """How many calls run at once, or None if that is not known in advance."""
        return self.workers

    def check_installed(self) -> None:
        """Raise an InputError if a library is missing."""

    def obstacle(self, workload: Workload) -> str | None:
        """The reason why this engine cannot run the work, or None. Must not start anything."""
        return None

    def launches(self, workload: Workload) -> int | None:
        """The minimum number of jobs that the work launches, if each has a start-up cost."""
        return None


def attempt(call: Call) -> Any:
    """Run a call on a worker. An exception is returned as a picklable value, not raised."""
    try:
        return call()
    except WorldloomError as error:
        error.args = tuple(redact(part) if isinstance(part, str) else part for part in error.args)
        return error
    except Exception as error:
        return failure_of(error)


def failure_of(error: BaseException) -> Failure:
    trace = "".join(traceback.format_exception(error))
    return Failure(redact(f"{type(error).__name__}: {error}"), redact(trace))


def pack(call: Call) -> bytes:
    """Pickle a call. Unpickling registers the call's secrets for redaction in that process."""
    return pickle.dumps(_Packed(pickle.dumps(call)))


class _Packed:
    def __init__(self, call: bytes) -> None:
        self._call = call

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpack, (self._call, registered_in(self._call))


def _unpack(call: bytes, secrets: list[Secret]) -> Call:
    register(secrets)
    return pickle.loads(call)
