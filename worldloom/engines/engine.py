"""The contract of an engine."""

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

# Small and picklable, as is its result. Making one twice does no harm.
Call = Callable[[], Any]


class Failure(NamedTuple):
    """Stands in for the result of a call that raised, hung or killed its worker."""

    error: str
    traceback: str = ""
    timed_out: bool = False


class Heartbeat:
    """A worker's word that a call has begun, from which its deadline counts."""


class Workload(NamedTuple):
    """What an engine may need to know of the work before it starts."""

    output: str
    local_paths: tuple[str, ...] = ()  # files and folders that every worker must be able to see
    stages: tuple[str, ...] = ()
    maps: int = 0  # the fewest that the work needs


class Workers(Protocol):
    def map(
        self, calls: Sequence[Call], deadline: float, stage: str = "", most: int | None = None
    ) -> Iterator[tuple[int, Any]]:
        """Each call's position and result, in any order. `stage` chooses what a call reserves,
        and no more than `most` calls are under way at once.

        A call that fails in all its attempts gives a Failure. A WorldloomError is raised at once,
        since trying again would not help.
        """


class Engine(Plugin):
    workers: Annotated[int, Field(ge=1, le=100_000)] | None = None
    """How many tasks run at once. By default one for each core, of a whole cluster too."""
    attempts: Count = 3
    """How often a task is tried before it is set aside."""

    @abstractmethod
    def start(self, workload: Workload) -> AbstractContextManager[Workers]:
        """Workers that last for the whole run, so that their scenes stay loaded."""

    @property
    def size(self) -> int | None:
        """How many calls it makes at once, if that is known beforehand."""
        return self.workers

    def check_installed(self) -> None:
        """Raise an InputError if a library is missing."""

    def obstacle(self, workload: Workload) -> str | None:
        """Why this engine cannot place the work, if it cannot. Asking starts nothing."""
        return None

    def launches(self, workload: Workload) -> int | None:
        """The fewest jobs that the work launches, for an engine that pays for each."""
        return None


def attempt(call: Call) -> Any:
    """Make a call on a worker. What goes wrong comes back as a value that can be pickled."""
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
    """Pickle a call. Unpickling it tells that process which of the call's values are secrets."""
    return pickle.dumps(_Packed(pickle.dumps(call)))


class _Packed:
    def __init__(self, call: bytes) -> None:
        self._call = call

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpack, (self._call, registered_in(self._call))


def _unpack(call: bytes, secrets: list[Secret]) -> Call:
    register(secrets)
    return pickle.loads(call)
