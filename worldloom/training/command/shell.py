"""Where a command runs: here, or in another container of this pod, which has the user's image.

That container needs only `sh`. The two share a folder, and talk through files in it.
"""

import os
import shlex
import time
from pathlib import Path
from typing import Protocol

from worldloom.core.errors import WorldloomError
from worldloom.core.processes import Program

HANDOVER = "WORLDLOOM_HANDOVER"  # the shared folder, in both containers
# Kubernetes starts it again after a kill, which is when it finds a start with no status.
WAITER = f"""\
trap 'exit 0' TERM
mkdir -p "${HANDOVER}" && cd "${HANDOVER}" || exit 1
report() {{ echo "$1" > status.part && mv status.part status; }}
if [ -e started ] && [ ! -e status ]; then report 137; fi
until [ -e command.sh ]; do sleep 1; done
if [ ! -e started ]; then
  : > started
  sh command.sh >> log 2>&1 &
  wait $!
  report $?
fi
while :; do sleep 1; done
"""
_SECONDS_TO_START = 600
_POLL_SECONDS = 0.5


class Shell(Protocol):
    def status(self, wait: float = 0) -> int | None: ...

    def close(self) -> None: ...


def start_shell(script: str, folder: Path) -> Shell:
    """The first line that fails ends a script of several."""
    script = f"set -e\n{script}"
    if handover := os.environ.get(HANDOVER):
        return _Neighbour(Path(handover), f"cd {shlex.quote(str(folder))}\n{script}")
    return Program(["sh", "-c", script], print, variables={}, folder=folder)


class _Neighbour:
    def __init__(self, folder: Path, script: str) -> None:
        folder.mkdir(exist_ok=True)
        (folder / "log").touch()
        self._folder, self._due = folder, time.monotonic() + _SECONDS_TO_START
        self._log = (folder / "log").open(errors="replace")
        (folder / "command.part").write_text(script)
        (folder / "command.part").rename(folder / "command.sh")

    def status(self, wait: float = 0) -> int | None:
        until = time.monotonic() + wait
        while not (ended := (self._folder / "status").exists()) and time.monotonic() < until:
            if time.monotonic() > self._due and not (self._folder / "started").exists():
                raise WorldloomError("train.image did not start the command; does it have `sh`?")
            self._relay()
            time.sleep(_POLL_SECONDS)
        return int((self._folder / "status").read_text()) if ended else None

    def close(self) -> None:
        """Kubernetes ends the other container after this one."""
        self._relay()
        self._log.close()

    def _relay(self) -> None:
        print(self._log.read(), end="", flush=True)
