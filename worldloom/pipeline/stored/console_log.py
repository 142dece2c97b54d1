"""A copy of what a process prints, in the run's storage, where it outlasts its machine."""

import sys
import traceback
import uuid
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from datetime import UTC, datetime
from typing import Any, Self, TextIO, cast

from worldloom.core.errors import WorldloomError
from worldloom.core.secrets import Secret, redact, register
from worldloom.storage.files import Store
from worldloom.storage.presence import heartbeat

FOLDER = "logs"
_MOST_WRITES = 100_000  # each copy is written whole, so the oldest lines make way


class Transcript(ExitStack):
    """A file of its own under logs/, unless nothing is added.

    It is redacted, also of `secrets`, which are values by their variables' names.
    """

    def __init__(self, output: str, prefix: str = "", secrets: Mapping[str, str] = {}) -> None:
        super().__init__()
        register(Secret(name, value) for name, value in secrets.items())
        self._store = Store(output)
        stamp = f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{uuid.uuid4().hex[:6]}"
        self._name = f"{FOLDER}/{prefix}{stamp}.txt"
        self._written: deque[str] = deque(maxlen=_MOST_WRITES)

    def add(self, text: str) -> None:
        self._written.append(text)

    def __enter__(self) -> Self:
        self.callback(self._copy)
        self.enter_context(heartbeat(self._copy))
        return self

    def _copy(self) -> None:
        with suppress(WorldloomError):  # the run itself reports storage that does not work
            if text := "".join(self._written.copy()):
                # The whole text is redacted at once, since a secret may come in several writes.
                self._store.put(self._name, redact(text).encode(errors="replace"))


@contextmanager
def kept_transcript(output: str, prefix: str, secrets: Mapping[str, str]) -> Iterator[None]:
    with Transcript(output, prefix, secrets) as transcript:
        try:
            with (
                redirect_stdout(cast(TextIO, _Tee(sys.stdout, transcript))),
                redirect_stderr(cast(TextIO, _Tee(sys.stderr, transcript))),
            ):
                yield
        except WorldloomError as error:
            transcript.add(f"error: {error}\n")
            raise
        except BaseException:
            transcript.add(traceback.format_exc())
            raise


class _Tee:
    def __init__(self, stream: TextIO, transcript: Transcript) -> None:
        self._stream, self._transcript = stream, transcript

    def write(self, text: str) -> int:
        count = self._stream.write(text)
        self._transcript.add(text)
        return count

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
