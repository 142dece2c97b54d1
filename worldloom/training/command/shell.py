"""Where a command runs: here, or in another container of this pod, which has the user's image.

That container needs only a shell. The two share a folder, and talk through files in it.
"""

import os
import shlex
import time
from collections import deque
from collections.abc import Sequence
from pathlib import Path

from worldloom.core.errors import WorldloomError
from worldloom.core.util.processes import Program

HANDOVER = "WORLDLOOM_HANDOVER"  # the shared folder, in both containers
# Kubernetes starts it again after a kill, which is when it finds a start with no status.
WAITER = f"""\
trap 'exit 0' TERM
mkdir -p "${HANDOVER}" && cd "${HANDOVER}" || exit 1
report() {{ echo "$1" > status.part && mv status.part status; }}
if [ -e started ] && [ ! -e status ]; then report 137; fi
while :; do
  if [ ! -e started ] && [ -e command.sh ]; then
    : > started
    sh command.sh >> log 2>&1 &
    wait $!
    report $?
  fi
  sleep 1
done
"""
# Older versions of dash lack pipefail. Bash then stands in, with dash's `echo` and `$(...)`.
_STRICT = """\
if (set -o pipefail) 2>/dev/null; then exec sh -e -o pipefail -c "$1" "$0"; fi
if command -v bash >/dev/null; then
  exec bash -e -o pipefail -O xpg_echo -O inherit_errexit -c "$1" "$0"
fi
echo "this sh cannot report a failure inside a pipe (it has no pipefail); install bash" >&2
exit 127
"""
_SECONDS_TO_START = 600
_POLL_SECONDS = 0.5


def start_shell(script: str, folder: Path, locks: Sequence[int] = ()) -> "Program | _Sidecar":
    """The script ends at the first command that fails, be it inside a pipe."""
    command = ["sh", "-c", _STRICT, "train.run", script]
    if handover := os.environ.get(HANDOVER):
        lines = f"cd {shlex.quote(str(folder))} && exec {shlex.join(command)}"
        return _Sidecar(Path(handover), lines)
    return Program(command, print, variables={}, folder=folder, locks=locks)


class _Sidecar:
    def __init__(self, folder: Path, script: str) -> None:
        folder.mkdir(exist_ok=True)
        # A resident trainer's last round left these. In this order, the waiter repeats no command.
        for name in ("command.sh", "started", "status", "log"):
            (folder / name).unlink(missing_ok=True)
        (folder / "log").touch()
        self._folder, self._due = folder, time.monotonic() + _SECONDS_TO_START
        self.last_lines: deque[str] = deque(maxlen=20)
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
        text = self._log.read()
        self.last_lines.extend(text.splitlines())
        print(text, end="", flush=True)
