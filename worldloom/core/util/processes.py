"""Child processes, and the guards that keep a child from outliving its parent."""

import multiprocessing
import os
import signal
import socket
import subprocess
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from worldloom.core.util.scratch import scratch_folders_in_use

_SECONDS_TO_END = 30
# The command starts only once it is watched.
_GATED = 'read -r _ && exec "$@" </dev/null'
# The watcher's pipe closes when this process dies, even by kill -9. The watcher then ends the
# command's process group, and removes the folders that follow the group's number.
_WATCHER = f"""
read -r _
group=$1 waited=0
shift
kill -TERM "-$group"
while kill -0 "-$group"; do
  [ $((waited += 1)) -gt {_SECONDS_TO_END} ] && kill -KILL "-$group" && break
  sleep 1
done
rm -rf -- "$@"
"""
# The reaper's stdin closes when this process dies, even by kill -9.
_REAPER = 'while read -r pid; do pids="$pids $pid"; done; kill -TERM $pids'


class Program:
    """A command and all that it starts. Each line that they print goes to `relay`.

    If this process is killed, the file descriptors in `locks` stay open until the command has
    ended, and this process's scratch folders are then removed.
    """

    def __init__(
        self,
        command: Sequence[str],
        relay: Callable[[str], object],
        *,
        variables: Mapping[str, str],
        folder: Path | None = None,
        locks: Sequence[int] = (),
    ) -> None:
        self._process = subprocess.Popen(
            ["sh", "-c", _GATED, "worldloom", *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=folder,
            env={**os.environ, "PYTHONUNBUFFERED": "1", **variables},
            text=True,
            errors="replace",
            start_new_session=True,
        )
        assert self._process.stdin is not None
        with self._process.stdin as gate:
            watched = [str(self._process.pid), *scratch_folders_in_use()]
            self._watcher = subprocess.Popen(
                ["sh", "-c", _WATCHER, "worldloom", *map(str, watched)],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=locks,
                start_new_session=True,
            )
            gate.write("\n")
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
        assert self._watcher.stdin is not None
        if self._watcher.stdin.closed:
            return
        self._signal(signal.SIGTERM)
        # Its children print here too, and one such as torchrun needs time to end its own.
        self._reader.join(_SECONDS_TO_END)
        self._signal(signal.SIGKILL)
        self._process.wait()
        self._watcher.kill()
        self._watcher.wait()
        self._watcher.stdin.close()

    def _signal(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, number)

    def _read(self, relay: Callable[[str], object]) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as lines:
            for line in lines:
                self.last_lines.append(line.rstrip())
                relay(line.rstrip())


def exit_with_parent() -> None:
    """Exit this process when its parent dies, even by kill -9.

    The parent must hold a pipe to this process's stdin, and never write to it.
    """
    pipe = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def wait_for_end_of_file() -> None:
        os.read(pipe, 1)
        os._exit(1)

    threading.Thread(target=wait_for_end_of_file, daemon=True).start()


class ChildReaper:
    """Ends a library's `multiprocessing` children if this process is killed.

    vLLM's processes would otherwise outlive their worker, and keep its GPU.
    """

    def __init__(self) -> None:
        self._known = {child.pid for child in multiprocessing.active_children()}
        self._watcher = subprocess.Popen(
            ["sh", "-c", _REAPER],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def track(self) -> None:
        """Watch the children that have started since the last call."""
        assert self._watcher.stdin
        for pid in {child.pid for child in multiprocessing.active_children()} - self._known:
            self._known.add(pid)
            self._watcher.stdin.write(f"{pid}\n".encode())
            self._watcher.stdin.flush()

    def close(self) -> None:
        """Stop watching. Call this once the children have ended, since their ids may be reused."""
        self._watcher.kill()
        self._watcher.communicate()


def ending(status: int) -> str:
    """The end of a sentence about a program that failed."""
    if status == 128 + signal.SIGKILL:
        return "was killed, perhaps for lack of memory"
    if status == 128 + signal.SIGPIPE:
        return f"ended with status {status}, as a program wrote to a pipe whose reader had ended"
    return f"ended with status {status}"


def reserved_port() -> socket.socket:
    """A free port of this machine, which no one else is given until the socket is closed."""
    holder = socket.socket()
    holder.bind(("127.0.0.1", 0))
    return holder
