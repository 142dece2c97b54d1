"""vLLM's processes outlive a worker that is killed, and would keep its GPU. This ends them."""

import multiprocessing
import subprocess

# Its input closes when this process dies, even by kill -9.
_SCRIPT = 'while read -r one; do all="$all $one"; done; kill -TERM $all'


class ChildReaper:
    def __init__(self) -> None:
        self._known = {child.pid for child in multiprocessing.active_children()}
        self._guard = subprocess.Popen(
            ["sh", "-c", _SCRIPT],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def adopt(self) -> None:
        """Take in the processes that were started since."""
        assert self._guard.stdin
        for pid in {child.pid for child in multiprocessing.active_children()} - self._known:
            self._known.add(pid)
            self._guard.stdin.write(f"{pid}\n".encode())
            self._guard.stdin.flush()

    def cut(self) -> None:
        """Once they have ended, their ids may go to others."""
        self._guard.kill()
        self._guard.communicate()
