"""Keeping what was fetched: on disk for all the processes of a machine, and in memory for one."""

import fcntl
import logging
import os
import tempfile
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from cachetools import LRUCache, cached

from worldloom.core.seeds import content_hash

_DOWNLOAD_LOCKS = 1024
_FILL_AFTER_EVICTION = 0.9  # the slack spares a scan of the folder for each new entry

T = TypeVar("T")


class DiskCache:
    """Parts of shards, named by their hash, of which the least recently used make room.

    A killed process leaves nothing to clear away. The kernel drops its locks, and an entry that
    it left half written fails its hash and is fetched again.
    """

    def __init__(self, folder: Path, limit: int) -> None:
        self._folder, self._limit = folder, limit
        self._entries, self._locks = folder / "worldloom-parts", folder / "worldloom-locks"
        self._warned = False

    @classmethod
    def temporary(cls, limit: int) -> "DiskCache | None":
        """This user's cache in the temporary folder, unless someone else has taken its name."""
        folder = Path(tempfile.gettempdir(), f"worldloom-cache-{os.getuid()}")
        with suppress(OSError):
            folder.mkdir(0o700, exist_ok=True)
            if folder.lstat().st_uid == os.getuid():
                return cls(folder, limit)
        logging.getLogger("worldloom").warning("cannot cache in %s; give `cache`", folder)
        return None

    def get(self, name: str, fetch: Callable[[], bytes]) -> bytes:
        """The bytes with this hash. Of the processes that want them at once, only one fetches."""
        if (data := self._read(name)) is not None:
            return data
        with ExitStack() as held:
            with self._if_writable():
                held.enter_context(self._locked(str(int(name, 16) % _DOWNLOAD_LOCKS)))
            if (data := self._read(name)) is None:
                data = fetch()
                with self._if_writable():
                    self._write(name, data)
        return data

    def _read(self, name: str) -> bytes | None:
        try:
            data = (self._entries / name).read_bytes()
        except OSError:
            return None
        with suppress(OSError):
            os.utime(self._entries / name)
        return data if content_hash(data) == name else None

    def _write(self, name: str, data: bytes) -> None:
        if len(data) > self._limit:
            return
        with ExitStack() as stack:
            with self._locked("size") as ledger:
                # Space is booked before it is taken, so a kill can only make the ledger too high.
                booked = os.pread(ledger, 20, 0)
                size = int(booked) if booked.isdigit() else self._limit
                if size + len(data) > self._limit:
                    size = self._evict(int(self._limit * _FILL_AFTER_EVICTION) - len(data))
                os.pwrite(ledger, b"%020d" % (size + len(data)), 0)
                entry = stack.enter_context((self._entries / name).open("wb"))
                entry.truncate(len(data))
            entry.write(data)

    def _evict(self, target: int) -> int:
        """Remove the oldest entries until at most `target` bytes are left. Returns how many are."""
        entries = [(path.stat(), path) for path in self._entries.iterdir()]
        size = sum(status.st_size for status, _ in entries)
        for status, path in sorted(entries, key=lambda entry: entry[0].st_mtime_ns):
            if size <= target:
                break
            path.unlink()
            size -= status.st_size
        return size

    @contextmanager
    def _locked(self, name: str) -> Iterator[int]:
        if not (self._locks.is_dir() and self._entries.is_dir()):
            self._folder.mkdir(0o700, parents=True, exist_ok=True)  # the data may be private
            self._entries.mkdir(exist_ok=True)
            self._locks.mkdir(exist_ok=True)
        lock = os.open(self._locks / name, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield lock
        finally:
            with suppress(OSError):
                fcntl.flock(lock, fcntl.LOCK_UN)  # a child forked meanwhile would hold it on
            os.close(lock)

    @contextmanager
    def _if_writable(self) -> Iterator[None]:
        """A full or read-only disk slows training down, and is no reason to stop it."""
        try:
            yield
        except OSError as error:
            if not self._warned:
                logging.getLogger("worldloom").warning(
                    "cannot cache in %s: %s", self._folder, error
                )
            self._warned = True


def memory_cache(
    limit: int, size_of: Callable[[T], int]
) -> Callable[[Hashable, Callable[[], T]], T]:
    """A function of a key and of how to compute its value, which keeps the latest `limit` bytes.

    Threads that want the same key wait for the first. A value above the limit is kept alone.
    """
    values: LRUCache[Hashable, T] = LRUCache(limit, lambda value: min(size_of(value), limit))
    remember = cached(values, key=lambda key, _: key, condition=threading.Condition())
    return remember(lambda _, compute: compute())
