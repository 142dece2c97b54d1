"""Calls for workers to make. This module imports little, so that they start quickly."""

import ctypes
import gc
import os
import signal
import threading
import time
import weakref
from pathlib import Path

from worldloom.core.errors import InputError

_made = []


def count_in_this_process():
    _made.append(None)
    return len(_made)


def in_main_thread():
    return threading.current_thread() is threading.main_thread()


def variable(name):
    return os.environ.get(name)


def meet(folder, name, others):
    """Returns only when that many calls are running at once."""
    Path(folder, name).touch()
    while len(list(folder.iterdir())) < others:
        time.sleep(0.02)
    return os.getpid(), os.getppid()


def note(file):
    with Path(file).open("a") as log:
        log.write(f"{os.getpid()}\n")
    return len(notes(file))


def notes(file):
    return Path(file).read_text().split() if Path(file).exists() else []


def misbehave(how, file, times=1000):
    """Fail the first few times."""
    if note(file) > times:
        return "mended"
    if how == "raise":
        raise ValueError("no luck")
    if how == "refuse":
        raise InputError("the recipe is wrong")
    if how == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    ctypes.PyDLL(None).sleep(3600)  # native code that keeps the interpreter's lock
    return None


def refuse_once_noted(file):
    while not notes(file):
        time.sleep(0.02)
    raise InputError("the recipe is wrong")


class Knot:
    """Only the collector can free one."""

    alive = weakref.WeakSet()

    def __init__(self):
        self.itself = self
        self.alive.add(self)


def tie_knot(keep):
    _made.append(Knot())
    gc.collect()  # which makes it old, as a long task would
    if not keep:
        _made.pop()


def knots_left(after_seconds=0.0):
    _made.clear()
    until = time.process_time() + after_seconds
    while time.process_time() < until:
        pass
    return len(Knot.alive)


def knots_left_after_collecting():
    _made.clear()
    gc.collect()
    return len(Knot.alive)


class SlowToImport:
    def __call__(self):
        return "made"

    def __getstate__(self):
        return {"seconds": 3}

    def __setstate__(self, state):
        time.sleep(state["seconds"])
