"""Why a run is not going on: recorded by the driver, and read back by `status`."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pydantic import ValidationError

from worldloom.core.errors import WorldloomError
from worldloom.core.secrets import redact
from worldloom.core.settings import Json
from worldloom.pipeline.recipe.stages import NOTE_MANIFEST, STOP
from worldloom.storage.log import Log
from worldloom.storage.presence import cards
from worldloom.storage.records import Record

STOP_FILE = "stopped.json"
_LONGEST_MESSAGE = 4000  # characters


class Stop(Record):
    """How the last driver of an unfinished run ended."""

    cause: str  # error, interrupted, until, killed or curriculum
    message: str
    time: float


@contextmanager
def recording_stop(log: Log, until: str | None) -> Iterator[None]:
    """Store why the driver ends, unless the run is then complete."""
    if log.manifests and _stored_stop(log):
        log.store.delete(STOP_FILE)
    try:
        yield
    except KeyboardInterrupt:
        _record(log, "interrupted", "it was interrupted by Ctrl-C or SIGTERM")
        raise
    except Exception as error:
        kind = "" if isinstance(error, WorldloomError) else f"{type(error).__name__}: "
        _record(log, "error", f"{kind}{error}")
        raise
    if until:
        _record(log, "until", f"it was asked to stop after the {until} stage")


def why_stopped(log: Log) -> Json | None:
    """The cause, message and time. None while a driver is at work, or if nothing is known."""
    if log.is_complete:
        stages = [m for m in log.manifests if m.round and m.stage != NOTE_MANIFEST]
        if stages and stages[-1].stage == STOP.name:
            reason = stages[-1].decisions[0]["reason"]
            return Stop(cause="curriculum", message=reason, time=stages[-1].time).model_dump()
        return None
    drivers = []
    with suppress(WorldloomError):  # a reader may not be allowed to list the store
        drivers = [card for card in cards(log.store).values() if card.role == "driver"]
    if any(card.alive for card in drivers):
        return None
    if stop := _stored_stop(log):
        return stop.model_dump()
    if not drivers:
        return None
    card = max(drivers, key=lambda card: card.time)
    message = f"its driver ({card}) was killed, as by kill -9, lack of memory or a lost machine"
    return Stop(cause="killed", message=message, time=card.time).model_dump()


def _stored_stop(log: Log) -> Stop | None:
    """None also if the name is taken by a file of the user's."""
    with suppress(ValidationError):
        return Stop.model_validate_json(log.store.read_if_present(STOP_FILE) or b"")
    return None


def _record(log: Log, cause: str, message: str) -> None:
    if not log.manifests or log.is_complete:
        return
    message = redact(message)
    if len(message) > _LONGEST_MESSAGE:  # the start names the step, and the end the exception
        half = _LONGEST_MESSAGE // 2
        message = f"{message[:half]}\n…\n{message[-half:]}"
    stop = Stop(cause=cause, message=message, time=time.time())
    with suppress(WorldloomError):  # the store may be what failed
        if _stored_stop(log) or log.store.read_if_present(STOP_FILE) is None:
            log.store.put(STOP_FILE, stop.model_dump_json(indent=2).encode())
