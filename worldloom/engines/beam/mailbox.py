"""A pipeline cannot return values to its driver, so results come back through the run's store."""

import hmac
import pickle
import secrets
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from worldloom.core.errors import CorruptRunError, WorldloomError
from worldloom.storage.files import Store, is_url

FOLDER = "mail"
_OPEN = "open"
_SIGNATURE_BYTES = 32


class Mailbox:
    """Messages are signed, so that the driver unpickles nothing but what its own pipeline wrote."""

    def __init__(self, output: str) -> None:
        self._store = Store(f"{output}/{FOLDER}/{uuid.uuid4().hex}")
        self._key = secrets.token_bytes(_SIGNATURE_BYTES)
        self._store.put(_OPEN, _OPEN.encode())

    @property
    def is_open(self) -> bool:
        return self._store.read_if_present(_OPEN) is not None

    def post(self, position: int, result: Any) -> None:
        message = pickle.dumps((position, result))
        self._store.put(str(position), self._sign(message) + message)

    def collect(self) -> Iterator[tuple[int, Any]]:
        for name in filter(str.isdigit, self._store.names()):
            data = self._store.read(name)
            signature, message = data[:_SIGNATURE_BYTES], data[_SIGNATURE_BYTES:]
            if not hmac.compare_digest(signature, self._sign(message)):
                raise CorruptRunError(f"{self._store.locate(name)} is not from this pipeline")
            self._store.delete(name)
            yield pickle.loads(message)

    def close(self) -> None:
        """Workers that find the mailbox closed skip their calls. `clean` removes what is left."""
        with suppress(WorldloomError, OSError):
            for name in (_OPEN, *self._store.names()):
                self._store.delete(name)
            if not is_url(self._store.url):
                Path(self._store.url).rmdir()
                Path(self._store.url).parent.rmdir()

    def _sign(self, message: bytes) -> bytes:
        return hmac.digest(self._key, message, "sha256")
