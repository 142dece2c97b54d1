"""Temporary folders that are removed even if their process is killed."""

import fcntl
import os
import shutil
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PREFIX = "worldloom-scratch-"
_LOCK = ".lock"
_in_use: list[Path] = []


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """An empty folder. Those that killed processes left on this machine are removed first."""
    _remove_abandoned()
    with tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True) as name:
        root = Path(name)
        with (root / _LOCK).open("w") as lock:
            with suppress(OSError):  # without locks, an abandoned folder cannot be recognised
                fcntl.flock(lock, fcntl.LOCK_EX)
                lock.write(_signature(root))  # only now, so that no one takes it for abandoned
                lock.flush()
            (root / "files").mkdir()
            _in_use.append(root)
            try:
                yield root / "files"
            finally:
                _in_use.remove(root)


def scratch_folders_in_use() -> list[Path]:
    """The folders that become garbage if this process dies."""
    return list(_in_use)


def _remove_abandoned() -> None:
    for root in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError, ValueError), (root / _LOCK).open("r+") as lock:
            if lock.read() == _signature(root):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # raises while its owner lives
                shutil.rmtree(root)


def _signature(root: Path) -> str:
    """Names the machine, since locks on a shared disk may not be seen from another one."""
    return f"{root.name} of user {os.getuid()} on {socket.gethostname()}"
