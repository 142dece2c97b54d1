"""A copy of the driver's output in the run's storage, since a pod's log goes with the pod."""

import sys
import threading
import traceback
import uuid
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from datetime import UTC, datetime
from typing import Any, TextIO, cast

from worldloom.core.errors import WorldloomError
from worldloom.storage.files import Store

FOLDER = "logs"
_SECONDS_BETWEEN_COPIES = 30
_MOST_WRITES = 100_000  # each copy is written whole, so the oldest lines make way


@contextmanager
def kept_transcript(output: str) -> Iterator[None]:
    """Each attempt at a run has a file of its own."""
    name = f"{FOLDER}/{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{uuid.uuid4().hex[:6]}.txt"
    written: deque[str] = deque(maxlen=_MOST_WRITES)
    over = threading.Event()

    def store() -> None:
        with suppress(WorldloomError):  # the run itself reports storage that does not work
            Store(output).put(name, "".join(written.copy()).encode(errors="replace"))

    def keep_storing() -> None:
        while not over.wait(_SECONDS_BETWEEN_COPIES):
            store()

    thread = threading.Thread(target=keep_storing, daemon=True)
    thread.start()
    try:
        with (
            redirect_stdout(cast(TextIO, _Tee(sys.stdout, written))),
            redirect_stderr(cast(TextIO, _Tee(sys.stderr, written))),
        ):
            yield
    except WorldloomError as error:
        written.append(f"error: {error}\n")
        raise
    except BaseException:
        written.append(traceback.format_exc())
        raise
    finally:
        over.set()
        thread.join()
        store()


class _Tee:
    def __init__(self, stream: TextIO, written: deque[str]) -> None:
        self._stream, self._written = stream, written

    def write(self, text: str) -> int:
        count = self._stream.write(text)
        self._written.append(text)
        return count

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
