"""One program's process, from outside: its calls come in, and its output is kept."""

import functools
import json
import os
import select
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated

from pydantic import Field

from worldloom.core.settings import Count, Positive, Settings
from worldloom.core.util.machine import available_cores
from worldloom.generators.robot_code.sandbox.confinement import (
    PACKAGES,
    VARIABLES,
    check_sandbox,
    python_command,
)

_LONGEST_CALL = 400  # bytes; this also keeps JSON from nesting deeper than it can be parsed
_LONGEST_START = 300.0  # seconds
_CHUNK = 1 << 16
# Hundreds of episodes may get their replies at once, and their programs must not starve each other.
_RUNNING = threading.BoundedSemaphore(4 * available_cores())


class Limits(Settings):
    """Limits on each turn's program. A program that exceeds one is stopped, with the reason."""

    cpu_seconds: Count = 10
    """The most processor time that a program may take."""
    wall_seconds: Positive = 60.0
    """Stops a program that sleeps. The time that the simulator takes does not count."""
    memory_mb: Annotated[int, Field(ge=256)] = 1024
    """The most address space, Python and NumPy included."""
    output_bytes: Annotated[int, Field(ge=200)] = 4000
    """Of longer output, the agent is shown the start and the end."""
    calls: Count = 500
    """The most calls to the robot."""
    simulated_seconds: Positive = 120.0
    """After this much simulated time, calls that move the arm or wait are refused."""


class StopProgramError(Exception):
    """The program is to be stopped, and told this reason."""


def run_program(
    code: str, serve: Callable[[bytes], bytes], limits: Limits, seed: int, *, is_confined: bool
) -> str:
    """The program's output. `serve` answers each line that it writes to the robot's channel.

    The program's own failures are part of its output. An error means that it could not be started.
    """
    if is_confined:
        check_sandbox()
    job = {"code": code, "seed": seed, "packages": str(PACKAGES), "is_confined": is_confined}
    job |= limits.model_dump()
    with _RUNNING, ExitStack() as stack:
        session = _Session(stack, limits, is_confined)
        session.start(json.dumps(job).encode())
        try:
            for _ in range(limits.calls):
                session.send(serve(session.receive()))
            session.receive()
            raise StopProgramError(f"it made more than {limits.calls} calls")
        except EOFError:
            reason = _reason_for(session.stop(), limits)
        except StopProgramError as error:
            session.stop()
            reason = str(error)
    output = session.output.text().rstrip()
    return f"{output}\nThe program was stopped: {reason}.".lstrip("\n") if reason else output


def _reason_for(status: int, limits: Limits) -> str | None:
    number = status - 128 if status > 128 else -status  # bubblewrap reports signals as a shell does
    if number == signal.SIGKILL:
        return f"it used its {limits.cpu_seconds} s of processor time"
    return f"it got the signal {number}" if number > 0 else None


class _Output:
    """Keeps the start and the end, where an error would be."""

    def __init__(self, most: int) -> None:
        self._half, self._size = most // 2, 0
        self._start = self._end = b""

    def add(self, data: bytes) -> None:
        room = self._half - len(self._start)
        self._start += data[:room]
        self._end = (self._end + data[room:])[-self._half :]
        self._size += len(data)

    def text(self) -> str:
        is_cut = self._size > 2 * self._half
        gap = b"\n[the output is too long, and its middle is left out]\n" * is_cut
        return (self._start + gap + self._end).decode(errors="replace")


class _Session:
    """It never blocks on a pipe, since the program may neither read nor write when it should."""

    def __init__(self, stack: ExitStack, limits: Limits, is_confined: bool) -> None:
        self.output = _Output(limits.output_bytes)
        self._limits, self._seconds_left = limits, _LONGEST_START
        self._is_confined = is_confined
        self._received, self._unsent = b"", memoryview(b"")
        self._calls, theirs = os.pipe()
        stack.callback(os.close, self._calls)
        folder = None if is_confined else stack.enter_context(tempfile.TemporaryDirectory())
        with os.fdopen(theirs, "wb"), python_command(is_confined) as (command, inherited):
            self._process = subprocess.Popen(
                [*command, "-c", _guest(), str(theirs)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[*inherited, theirs],
                env=VARIABLES,
                cwd=folder,
                start_new_session=True,
            )
        stack.enter_context(self._process)
        stack.callback(self.stop)
        assert self._process.stdin and self._process.stdout
        self._replies, self._prints = self._process.stdin.fileno(), self._process.stdout.fileno()
        self._open = {self._calls, self._prints}
        for pipe in (self._replies, self._prints):
            os.set_blocking(pipe, False)

    def start(self, job: bytes) -> None:
        try:
            self.send(job)
            self.receive()
        except (EOFError, StopProgramError) as error:
            self.stop()
            raise RuntimeError(f"the sandbox did not start: {self.output.text()}") from error
        self._seconds_left = self._limits.wall_seconds

    def send(self, line: bytes) -> None:
        self._unsent = memoryview(line + b"\n")
        while self._unsent:
            self._wait(self._replies, select.POLLOUT)

    def receive(self) -> bytes:
        """The next line on the channel. Raises EOFError once the program has ended."""
        while b"\n" not in self._received[:_LONGEST_CALL]:
            if len(self._received) >= _LONGEST_CALL:
                raise StopProgramError("it sent the robot something that is no call")
            if not self._open:
                raise EOFError
            self._wait(self._calls, select.POLLIN)
        line, _, self._received = self._received.partition(b"\n")
        return line

    def stop(self) -> int:
        """Returns the exit status."""
        if self._process.returncode is None:
            self._kill()
            self._process.wait()
            with suppress(BlockingIOError):
                self.output.add(os.read(self._prints, 16 * _CHUNK))
        return self._process.wait()

    def _kill(self) -> None:
        """Killing bubblewrap would end the program too, but as an orphan that nobody waits for."""
        pid = self._process.pid
        with suppress(OSError):
            children = Path(f"/proc/{pid}/task/{pid}/children")
            if self._is_confined and (program := children.read_text()):
                os.kill(int(program), signal.SIGKILL)
                return
        with suppress(OSError):
            os.killpg(pid, signal.SIGKILL)

    def _wait(self, pipe: int, event: int) -> None:
        if self._seconds_left <= 0:
            raise StopProgramError(f"it ran for more than {self._limits.wall_seconds:g} s")
        poll, began = select.poll(), time.monotonic()
        if self._prints in self._open:
            poll.register(self._prints, select.POLLIN)
        if pipe in (self._replies, *self._open):
            poll.register(pipe, event)
        for ready, _ in poll.poll(1000 * min(self._seconds_left, _LONGEST_START)):
            if ready == self._replies:
                self._write()
            elif not (data := os.read(ready, _CHUNK)):
                self._open.remove(ready)
            elif ready == self._prints:
                self.output.add(data)
            else:
                self._received += data
        self._seconds_left -= time.monotonic() - began

    def _write(self) -> None:
        try:
            self._unsent = self._unsent[os.write(self._replies, self._unsent) :]
        except BrokenPipeError:
            self._unsent = self._unsent[:0]


@functools.cache
def _guest() -> str:
    return Path(__file__).with_name("guest.py").read_text()
