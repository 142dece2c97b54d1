"""Spreading requests over replicas, and outlasting those that fail."""

import logging
import random
import threading
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from worldloom.core.errors import InputError
from worldloom.core.seeds import derive_seed
from worldloom.core.util.heartbeat import beat
from worldloom.models.client import OutageError, RequestError
from worldloom.models.openai.http import (
    BrokenError,
    BusyError,
    Connection,
    HttpError,
    RefusedError,
    SetupError,
)

_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 10.0
_QUIET_SECONDS = 5.0  # shorter outages are not worth a line
_MOST_FAILURES = 6  # failures of one request at a sound replica; a timeout counts as two
_SPARE_LOAD = 1.25  # a conversation stays with its replica up to this much of the least load

T = TypeVar("T")
_log = logging.getLogger("worldloom")


class Replica:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.load = 0
        self.is_admitted = False
        self.paused_until = 0.0
        self.pause = _FIRST_PAUSE
        self.failure: HttpError | None = None

    def is_free(self, now: float) -> bool:
        """One request at a time finds out whether a replica is back."""
        return now >= self.paused_until and (self.is_admitted or not self.load)


class Replicas:
    """`admit` checks a replica before its first use and after it was lost, and `test` makes a
    request that any sound one can answer. Both raise HttpError."""

    def __init__(
        self,
        connections: Sequence[Connection],
        patience: float,
        admit: Callable[[Connection], object],
        test: Callable[[Connection], object],
    ) -> None:
        self._replicas = [*map(Replica, connections)]
        self._patience, self._admit, self._test = patience, admit, test
        self._changed = threading.Condition()
        self._last_answer = 0.0
        self._has_warned = False

    def ask(self, request: Callable[[Connection], T], conversation: str = "") -> T:
        """Raises RefusedError or RequestError if the request is at fault, else a WorldloomError.

        Requests of one conversation prefer one replica, which has its beginning cached.
        """
        failure_count, failing_since = 0, None
        while True:
            replica = self._take(conversation, failing_since)
            try:
                if not replica.is_admitted:
                    self._admit_replica(replica)
                answer = request(replica.connection)
            except RefusedError:
                raise
            except HttpError as error:
                failing_since = failing_since or time.monotonic()
                if not (isinstance(error, BrokenError) and self._is_healthy(replica)):
                    self._back_off(replica, error)
                    continue
                failure_count += 1 + (error.status == 408)
                if failure_count >= _MOST_FAILURES:
                    url = replica.connection.url
                    raise RequestError(f"{url} answers others, but not this: {error}") from error
                if error.retry_after:
                    self._back_off(replica, error)
                else:
                    time.sleep(_jittered(_FIRST_PAUSE * 2 ** (failure_count - 1)))
            else:
                self._answered(replica)
                return answer
            finally:
                with self._changed:
                    replica.load -= 1
                    self._changed.notify_all()

    def _take(self, conversation: str, failing_since: float | None) -> Replica:
        with self._changed:
            is_retry, since = failing_since is not None, failing_since or time.monotonic()
            while True:
                beat()  # this wait has a limit of its own
                now = time.monotonic()
                if is_retry:
                    self._check_patience(now - max(since, self._last_answer), now)
                if free := [replica for replica in self._replicas if replica.is_free(now)]:
                    most = _SPARE_LOAD * min(replica.load for replica in free) + 1
                    light = (replica for replica in free if replica.load <= most)
                    replica = max(light, key=lambda r: derive_seed(conversation, r.connection.url))
                    replica.load += 1
                    return replica
                pauses = (r.paused_until - now for r in self._replicas if r.paused_until > now)
                self._changed.wait(min(1.0, min(pauses, default=1.0)))
                is_retry = all(replica.failure for replica in self._replicas)

    def _check_patience(self, waited: float, now: float) -> None:
        failures = {r.connection.url: r.failure for r in self._replicas if r.failure}
        if len(failures) < len(self._replicas):
            return
        causes = "; ".join(f"{url}: {failure}" for url, failure in list(failures.items())[:4])
        # Those that were fit once, and now are not, may be restarting.
        if not self._last_answer and all(isinstance(f, SetupError) for f in failures.values()):
            raise InputError(causes)
        pause = min(replica.paused_until for replica in self._replicas) - now
        has_retry_after = all(failure.retry_after for failure in failures.values())
        if has_retry_after and pause > 0 and waited + pause > self._patience:
            raise OutageError(
                f"the model will take no request for {pause:,.0f} s, beyond its `patience` of "
                f"{self._patience:g} s ({causes}). Finished work is kept: run the same command "
                "again later, or raise `patience` to wait"
            )
        if waited >= self._patience:
            raise OutageError(
                f"no replica of the model has answered for {waited:.0f} s ({causes}). Finished "
                "work is kept: run the same command again, or raise `patience` to wait longer"
            )
        if waited + pause * has_retry_after >= _QUIET_SECONDS and not self._has_warned:
            self._has_warned = True
            _log.warning("waiting for a replica of the model: %s", causes)

    def _admit_replica(self, replica: Replica) -> None:
        try:
            self._admit(replica.connection)
        except RefusedError as error:
            raise SetupError(str(error)) from error
        with self._changed:
            replica.is_admitted = True
            self._changed.notify_all()

    def _is_healthy(self, replica: Replica) -> bool:
        if not replica.is_admitted:
            return False
        try:
            self._test(replica.connection)
        except HttpError:
            return False
        self._answered(replica)
        return True

    def _answered(self, replica: Replica) -> None:
        with self._changed:
            self._last_answer = time.monotonic()
            # A request that was already under way does not end the rest that another was told of.
            if self._last_answer >= replica.paused_until:
                replica.failure, replica.pause, self._has_warned = None, _FIRST_PAUSE, False

    def _back_off(self, replica: Replica, error: HttpError) -> None:
        with self._changed:
            now, pause = time.monotonic(), 0.0
            if now >= replica.paused_until:  # requests that fail together lengthen it only once
                pause = _jittered(replica.pause)
                replica.pause = min(2 * replica.pause, _LONGEST_PAUSE)
            until = now + max(pause, error.retry_after or 0)
            has_retry_after = replica.failure and replica.failure.retry_after
            if until >= replica.paused_until or not has_retry_after:
                replica.failure = error
            replica.paused_until = max(replica.paused_until, until)
            replica.is_admitted &= isinstance(error, BusyError)


def _jittered(pause: float) -> float:
    """Keeps a thousand workers from coming back in step."""
    return pause * random.SystemRandom().uniform(0.5, 1)
