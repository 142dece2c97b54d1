"""How the DataLoader workers of one rank share the reading.

Workers take turns at batches, and every batch has rows of many row groups. So the first worker to
need a piece reads it for all, and leaves each other worker's rows in a file, which that one takes.
"""

import fcntl
import pickle
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from worldloom.storage.loader.rows import Row

_LOCKS = 256

ReadRows = Callable[[int, np.ndarray], list[Row]]


class Claim(NamedTuple):
    """The rows that one window of a lane needs of one piece."""

    name: str  # the same in every worker
    rows: Mapping[int, list[int]]  # by worker


class Exchange:
    """One worker's side of it. With no folder, a worker reads just its own rows."""

    def __init__(self, read: ReadRows, worker: int, folder: Path | None) -> None:
        self._read, self.worker, self._folder = read, worker, folder
        if folder:
            with suppress(OSError):
                folder.mkdir(exist_ok=True)

    def take(self, piece: int, claims: Sequence[Claim]) -> list[Row]:
        """This worker's rows, claim after claim."""
        with ExitStack() as held:
            is_shared = self._folder is not None and self._lock(piece, held)
            own = {claim.name: self._collect(claim) if is_shared else None for claim in claims}
            parts = [
                (claim, worker, rows)
                for claim in claims
                for worker, rows in claim.rows.items()
                if own[claim.name] is None and (is_shared or worker == self.worker)
            ]
            read = self._read(piece, np.concatenate([rows for *_, rows in parts])) if parts else []
            for claim, worker, rows in parts:
                part, read = read[: len(rows)], read[len(rows) :]
                if worker == self.worker:
                    own[claim.name] = part
                else:
                    self._leave(claim, worker, part)
        return [row for rows in own.values() for row in rows or ()]

    def close(self) -> None:
        """Drop what was left for this worker, which has stopped early."""
        for file in self._folder.glob(f"{self.worker}-*") if self._folder else ():
            file.unlink(missing_ok=True)

    def _lock(self, piece: int, held: ExitStack) -> bool:
        assert self._folder is not None
        try:
            lock = held.enter_context((self._folder / f"lock-{piece % _LOCKS}").open("w"))
            fcntl.flock(lock, fcntl.LOCK_EX)
        except OSError:
            return False
        return True

    def _collect(self, claim: Claim) -> list[Row] | None:
        file = self._file(claim, self.worker)
        try:
            return pickle.loads(file.read_bytes())  # only this user can write to the folder
        except (OSError, EOFError, pickle.UnpicklingError):
            return None
        finally:
            file.unlink(missing_ok=True)

    def _leave(self, claim: Claim, worker: int, rows: list[Row]) -> None:
        with suppress(OSError), self._file(claim, worker).open("wb") as file:  # or it reads them
            pickle.dump(rows, file, pickle.HIGHEST_PROTOCOL)

    def _file(self, claim: Claim, worker: int) -> Path:
        assert self._folder is not None
        return self._folder / f"{worker}-{claim.name}"
