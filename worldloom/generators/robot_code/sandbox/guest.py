"""What runs in the sandbox: the `robot` object, and then the agent's program.

It imports nothing of Worldloom's. The program can change all of it, so the only thing that rests on
it is the limits, which it sets first and which cannot be raised again.
"""

import binascii
import contextlib
import json
import os
import resource
import sys
from typing import Any

PROGRAM = "<program>"

_SIGNAL_AT_PARENTS_DEATH = 1


class RobotError(Exception):
    """The simulator refused a call, and nothing changed."""


class Robot:
    def __init__(self, requests: Any, replies: Any) -> None:
        self._requests, self._replies = requests, replies

    def __repr__(self) -> str:
        return "robot"

    def move(
        self, x: float, y: float, z: float, yaw: float | None = None, speed: float = 0.6
    ) -> dict[str, Any]:
        heading = None if yaw is None else float(yaw)
        return self._call("move", float(x), float(y), float(z), heading, float(speed))

    def grip(self) -> dict[str, Any]:
        return self._call("grip")

    def release(self) -> dict[str, Any]:
        return self._call("release")

    def wait(self, seconds: float) -> dict[str, Any]:
        return self._call("wait", float(seconds))

    def sense(self) -> dict[str, Any]:
        return self._call("sense")

    def camera(self, name: str = "top") -> dict[str, Any]:
        import numpy as np

        seen = {
            key: np.frombuffer(binascii.a2b_base64(data), dtype).reshape(shape).copy()
            for key, (dtype, shape, data) in self._call("camera", str(name)[:20]).items()
        }
        rows, columns = np.indices(seen["depth"].shape) + 0.5
        pixels = np.stack([columns, rows, np.ones_like(rows)], axis=-1)
        rays = pixels @ (seen["pose"][:3, :3] @ np.linalg.inv(seen["intrinsics"])).T
        return seen | {"points": seen["pose"][:3, 3] + rays * seen["depth"][..., None]}

    def state(self) -> dict[str, Any]:
        return self._call("state")

    def reset(self) -> int:
        return self._call("reset")

    def save(self) -> int:
        return self._call("save")

    def restore(self, handle: int) -> None:
        self._call("restore", int(handle))

    def finish(self) -> None:
        self._call("finish")
        raise SystemExit

    def _call(self, *request: Any) -> Any:
        self._requests.write(json.dumps(request).encode() + b"\n")
        reply = json.loads(self._replies.readline())
        if "refused" in reply:
            raise RobotError(reply["refused"])
        return reply["result"]


def main(channel: int) -> None:
    requests, replies = os.fdopen(channel, "wb", buffering=0), sys.stdin.buffer
    sys.stdin = None  # it carries the replies, so `input()` would wait for ever
    job = json.loads(replies.readline())
    sys.path.append(job["packages"])
    if not job["is_confined"] and sys.platform == "linux":  # or else bubblewrap sees to it
        import ctypes
        import signal

        ctypes.CDLL(None).prctl(_SIGNAL_AT_PARENTS_DEATH, signal.SIGKILL)
    _limit(job["cpu_seconds"], job["memory_mb"] << 20)
    if "random" in job["code"]:  # seeding costs an import, which most programs can be spared
        import random

        import numpy as np

        random.seed(job["seed"])
        np.random.seed(job["seed"] % 2**32)
    requests.write(b"ready\n")
    _run(job["code"], Robot(requests, replies))


def _limit(seconds: int, memory: int) -> None:
    for limit, most in (
        (resource.RLIMIT_CPU, seconds),
        (resource.RLIMIT_AS, memory),
        (resource.RLIMIT_NOFILE, 64),
        (resource.RLIMIT_CORE, 0),
    ):
        with contextlib.suppress(ValueError):  # the limit in force is lower
            resource.setrlimit(limit, (most, most))


def _run(code: str, robot: Robot) -> None:
    names = {"__name__": "__main__", "robot": robot, "RobotError": RobotError, "exit": sys.exit}
    try:
        exec(compile(code, PROGRAM, "exec"), names)
    except Exception as error:
        import traceback

        # Only the program's own lines are told, since other files differ between machines.
        lines = code.split("\n")
        for frame, number in traceback.walk_tb(error.__traceback__):
            if frame.f_code.co_filename == PROGRAM:
                print(f"In line {number}: {lines[number - 1].strip()}")
        print(*traceback.format_exception_only(error), sep="", end="")


if __name__ == "__main__":
    main(int(sys.argv[1]))
