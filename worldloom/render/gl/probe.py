"""Trying OpenGL in a child process, since a failed start of EGL may end in a segfault."""

import json
import os
import signal
import subprocess
import sys
from typing import NamedTuple

from worldloom.core.errors import InputError, import_extra
from worldloom.core.util.machine import worker_number
from worldloom.render.gl.devices import SYSTEM_PACKAGES, own_device

_SECONDS = 120
_CHILD = ("-P", "-m", "worldloom.render.gl.probe")


class Gpu(NamedTuple):
    position: int  # in EGL's list of devices
    name: str
    is_software: bool


def check_installed() -> None:
    import_extra("moderngl", "gl", SYSTEM_PACKAGES)


def probe_gl() -> Gpu:
    """The card that this process would draw on, once a child has drawn a known frame on it.

    Raises InputError, with the cause and a remedy.
    """
    check_installed()
    try:
        child = subprocess.run(
            [sys.executable, *_CHILD],
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise InputError(f"OpenGL did not start within {_SECONDS} s; check the driver") from None
    if child.returncode < 0:
        cause = signal.strsignal(-child.returncode)
        raise InputError(f"OpenGL crashed as it started ({cause}); check the driver")
    if child.returncode:
        cause = (child.stderr.strip().splitlines() or ["it gave no reason"])[-1]
        raise InputError(f"OpenGL cannot be used: {cause}")
    return Gpu(*json.loads(child.stdout.splitlines()[-1]))


def _try_card() -> Gpu:
    from worldloom.render.gl.context import GlContext  # The parent can do without Numba.
    from worldloom.render.gl.guard import draws_known_frame

    position, device = own_device(worker_number())
    context = GlContext(position)
    if not draws_known_frame(context):
        raise InputError(f"{context.name} draws a known frame wrongly; check the driver")
    return Gpu(position, context.name, device.is_software)


if __name__ == "__main__":
    try:
        print(json.dumps(_try_card()))
    except InputError as error:
        sys.exit(str(error))
