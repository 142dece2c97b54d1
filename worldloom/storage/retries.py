"""Waiting out a store that is restarting, throttling or briefly out of reach."""

import errno
import logging
import os
import random
import time
from collections.abc import Callable
from typing import TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception, wait_exponential

from worldloom.core.errors import InputError, WorldloomError

PATIENCE_VARIABLE = "WORLDLOOM_RETRY_SECONDS"
_DEFAULT_PATIENCE = 120.0
_PAUSES = wait_exponential(multiplier=0.1, max=5)  # seconds
_QUIET_SECONDS = 5.0  # shorter outages are not worth a line

# Clients of object stores have errors of their own, and none of them need be installed.
_TRANSIENT_CLASSES = {
    "ClientConnectionError",
    "ClientPayloadError",
    "ConnectionError",
    "HTTPClientError",
    "IncompleteRead",
    "IncompleteReadError",
    "ResponseParserError",
    "ServiceRequestError",
    "ServiceResponseError",
    "TimeoutError",
    "TransportError",
}
_TRANSIENT_NUMBERS = {errno.EHOSTUNREACH, errno.ENETDOWN, errno.ENETUNREACH}
TRANSIENT_STATUSES = {408, 429, 500, 502, 503, 504}

T = TypeVar("T")


def is_transient(error: BaseException) -> bool:
    classes = {kind.__name__ for kind in type(error).__mro__}
    if classes & {"SSLError", "ClientSSLError"}:
        return False  # a certificate that is refused now will be refused in a minute
    return (
        not classes.isdisjoint(_TRANSIENT_CLASSES)
        or getattr(error, "errno", None) in _TRANSIENT_NUMBERS
        or http_status(error) in TRANSIENT_STATUSES
    )


def http_status(error: BaseException) -> int | None:
    """As aiohttp, gcsfs, Azure's client and httpx each keep it."""
    places = [getattr(error, name, None) for name in ("status", "code", "status_code")]
    places.append(getattr(getattr(error, "response", None), "status_code", None))
    return next((value for value in places if isinstance(value, int)), None)


class Backoff:
    """tenacity's `wait` for one request, which raises an error once the patience has run out.

    The patience counts from the first failure, since the first attempt may be a long upload.
    """

    def __init__(self, url: str) -> None:
        self._url = url
        self._first_failure: float | None = None
        self._warned = False

    def __call__(self, state: RetryCallState) -> float:
        error = state.outcome.exception() if state.outcome else None
        self._first_failure = self._first_failure or time.monotonic()
        waited, patience = time.monotonic() - self._first_failure, _patience()
        cause = str(error) or type(error).__name__
        if waited >= patience:
            raise WorldloomError(
                f"{self._url} has been out of reach for {waited:.0f} s ({cause}); check the "
                f"endpoint, or raise {PATIENCE_VARIABLE} to wait longer"
            ) from error
        if waited >= _QUIET_SECONDS and not self._warned:
            self._warned = True
            logging.getLogger("worldloom").warning("waiting for %s: %s", self._url, cause)
        # Jitter keeps a thousand workers from retrying together. tenacity's own jitter would
        # advance the global generator, which a trainer may have seeded.
        return min(_PAUSES(state) * random.SystemRandom().uniform(0.5, 1), patience - waited)


def retried(request: Callable[[], T], url: str) -> T:
    """Make a request, and repeat it after each transient error."""
    return Retrying(retry=retry_if_exception(is_transient), wait=Backoff(url))(request)


def _patience() -> float:
    try:
        return float(os.environ.get(PATIENCE_VARIABLE) or _DEFAULT_PATIENCE)
    except ValueError as error:
        raise InputError(f"{PATIENCE_VARIABLE} must be a number of seconds") from error
