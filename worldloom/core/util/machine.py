"""What this machine has."""

import ctypes
import math
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # from malloc.h
WORKER_NUMBER = "WORLDLOOM_WORKER"  # a variable, which a pool sets for each of its processes


def available_cores() -> int:
    """A container sees all the cores of its machine, but may use only its quota."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    with suppress(OSError, ValueError):
        quota, period = map(int, _CPU_QUOTA.read_text().split())
        return min(cores, math.ceil(quota / period))
    return cores


def keep_freed_memory() -> None:
    """Have glibc reuse freed arrays. Else it hands each back, and pays for its pages again."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_TRIM_THRESHOLD, 128 << 20)
        mallopt(_MMAP_THRESHOLD, 32 << 20)


def worker_number() -> int:
    """This process's place in its pool, from 0, by which workers share out the GPUs."""
    return int(os.environ.get(WORKER_NUMBER, 0))


def visible_gpus() -> list[str]:
    """The NVIDIA GPUs that this process may use, as CUDA_VISIBLE_DEVICES names them."""
    if (chosen := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [name for name in chosen.split(",") if name not in ("", "-1")]
    query = ["nvidia-smi", "--query-gpu=index", "--format=csv,noheader"]
    try:
        return subprocess.run(query, capture_output=True, text=True, check=True).stdout.split()
    except (OSError, subprocess.CalledProcessError):
        return []
