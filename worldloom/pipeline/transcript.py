"""A copy of what a process prints, in the run's storage, where it outlasts its machine."""

import os
import re
import sys
import threading
import traceback
import uuid
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from datetime import UTC, datetime
from typing import Any, Self, TextIO, cast

from worldloom.core.errors import WorldloomError
from worldloom.storage.files import Store

FOLDER = "logs"
_SECONDS_BETWEEN_COPIES = 30
_MOST_WRITES = 100_000  # each copy is written whole, so the oldest lines make way
_SECRET_NAME = re.compile(
    r"(^|_)(SECRET|TOKEN|PASS(WORD|WD|PHRASE)?|CREDENTIALS?|(API|ACCESS|PRIVATE|SECRET)_?KEY(_ID)?)$",
    re.IGNORECASE,
)
_SHORTEST_SECRET = 6  # a value such as 1 or true would be found all over a log


class Transcript:
    """A file of its own under logs/, unless nothing is added.

    The values of `secrets`, and of variables that are named like secrets, are stored as references.
    """

    def __init__(self, output: str, prefix: str = "", secrets: Mapping[str, str] = {}) -> None:
        named = {name: value for name, value in os.environ.items() if _SECRET_NAME.search(name)}
        self._masks = {
            line: f"${{env:{name}}}"
            for name, value in (*named.items(), *secrets.items())
            for line in map(str.strip, value.splitlines())
            if len(line) >= _SHORTEST_SECRET
        }
        self._store = Store(output)
        stamp = f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{uuid.uuid4().hex[:6]}"
        self._name = f"{FOLDER}/{prefix}{stamp}.txt"
        self._written: deque[str] = deque(maxlen=_MOST_WRITES)
        self._over = threading.Event()
        self._thread = threading.Thread(target=self._keep_copying, daemon=True)

    def add(self, text: str) -> None:
        self._written.append(text)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._over.set()
        self._thread.join()
        self._copy()

    def _keep_copying(self) -> None:
        while not self._over.wait(_SECONDS_BETWEEN_COPIES):
            self._copy()

    def _copy(self) -> None:
        with suppress(WorldloomError):  # the run itself reports storage that does not work
            if text := "".join(self._written.copy()):
                self._store.put(self._name, self._masked(text).encode(errors="replace"))

    def _masked(self, text: str) -> str:
        """Done on the whole text, since a secret may come in several writes."""
        longest_first = map(re.escape, sorted(self._masks, key=len, reverse=True))
        pattern = "|".join(longest_first)
        return re.sub(pattern, lambda found: self._masks[found[0]], text) if pattern else text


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
