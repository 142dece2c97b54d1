"""Making checks in a worker process, so that one that crashes or hangs is a finding too."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from typing import Literal, NamedTuple

from worldloom.core.errors import WorldloomError
from worldloom.engines.engine import Failure
from worldloom.engines.pool import WorkerPool
from worldloom.storage.retries import PATIENCE_VARIABLE

Verdict = Literal["ok", "absent", "failed"]

_DEADLINE_SECONDS = 300  # enough to compile the rasteriser or to import vLLM on a busy machine
_RETRY_SECONDS = 3  # a run outlasts an outage, which a check should rather report


class NotInstalledError(WorldloomError):
    """Something optional is not installed."""


class Check(NamedTuple):
    """`probe` is picklable. It says what it found, or raises an error that gives the remedy."""

    subject: str
    probe: Callable[[], str]


class CheckResult(NamedTuple):
    subject: str
    verdict: Verdict
    text: str


def examine(checks: Iterable[Check], deadline: float = _DEADLINE_SECONDS) -> Iterator[CheckResult]:
    with closing(WorkerPool(size=1, attempts=1)) as pool:
        for subject, probe in checks:
            [(_, result)] = pool.map([partial(_attempt, probe)], deadline)
            if isinstance(result, Failure):
                result = "failed", result.error
            yield CheckResult(subject, *result)


def _attempt(probe: Callable[[], str]) -> tuple[Verdict, str]:
    os.environ.setdefault(PATIENCE_VARIABLE, str(_RETRY_SECONDS))
    try:
        return "ok", probe()
    except WorldloomError as error:
        return "absent" if isinstance(error, NotInstalledError) else "failed", str(error)
