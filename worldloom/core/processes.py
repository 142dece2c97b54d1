"""Programs that run beside this process, and never outlive it."""

import os
import signal
import socket
import subprocess
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

_SECONDS_TO_END = 30
# The watcher's pipe closes when this process dies, even by kill -9. It then ends the whole group.
_WATCHED = f"""
exec 3<&0 </dev/null
(trap '' TERM; read -r _ <&3; kill -TERM 0; sleep {_SECONDS_TO_END}; kill -KILL 0) >/dev/null 2>&1 &
exec "$@" 3<&-
"""


class Program:
    """A command and all that it starts. Each line that they print goes to `relay`."""

    def __init__(
        self,
        command: Sequence[str],
        relay: Callable[[str], object],
        *,
        variables: Mapping[str, str],
        folder: Path | None = None,
    ) -> None:
        self._process = subprocess.Popen(
            ["sh", "-c", _WATCHED, "worldloom", *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=folder,
            env={**os.environ, "PYTHONUNBUFFERED": "1", **variables},
            text=True,
            errors="replace",
            start_new_session=True,
        )
        self.last_lines: deque[str] = deque(maxlen=20)
        self._reader = threading.Thread(target=self._read, args=[relay], daemon=True)
        self._reader.start()

    def status(self, wait: float = 0) -> int | None:
        """None while it runs. Death by a signal is counted as a shell does."""
        with suppress(subprocess.TimeoutExpired):
            status = self._process.wait(wait)
            return status if status >= 0 else 128 - status
        return None

    def close(self) -> None:
        assert self._process.stdin is not None
        if self._process.stdin.closed:
            return
        self._signal(signal.SIGTERM)
        # Its children print here too, and one such as torchrun needs time to end its own.
        self._reader.join(_SECONDS_TO_END)
        self._signal(signal.SIGKILL)
        self._process.wait()
        self._process.stdin.close()

    def _signal(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, number)

    def _read(self, relay: Callable[[str], object]) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as lines:
            for line in lines:
                self.last_lines.append(line.rstrip())
                relay(line.rstrip())


def ending(status: int) -> str:
    """The end of a sentence about a program that failed."""
    if status == 128 + signal.SIGKILL:
        return "was killed, perhaps for lack of memory"
    return f"ended with status {status}"


def reserved_port() -> socket.socket:
    """A free port of this machine, which no one else is given until the socket is closed."""
    holder = socket.socket()
    holder.bind(("127.0.0.1", 0))
    return holder
