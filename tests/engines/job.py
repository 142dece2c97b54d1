"""One recipe that every engine runs, and ways to disturb it."""

import functools
import os
import signal
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from tests.runs import LAKES, ROOMS, make_run
from worldloom.engines.beam import Beam
from worldloom.engines.engine import Engine
from worldloom.engines.local import Local
from worldloom.engines.ray import Ray
from worldloom.pipeline.work.runner import Progress
from worldloom.storage.files import Store

IN_PROCESS = "tests.runs:InProcess"
JOB = {
    "environments": {
        "lakes": LAKES,
        "rooms": ROOMS | {"scenes": {"procedural": 1, "rooms": {"max": 1}}, "weight": 0.2},
    },
    "curriculum": {"rounds": 2, "episodes": 40, "horizon": {"kind": "fixed", "turns": 6}},
    "datasets": [{"kind": "path_to_view", "samples": 20}],
    "failure_budget": 0,
}


@functools.cache
def undisturbed():
    """The job's digest and how many files it writes, with no engine involved."""
    with tempfile.TemporaryDirectory() as folder:
        run = make_run(folder, **JOB)
        assert run.log.rows["frames"] and run.log.rows["samples"]
        return run.digest, files_in(run.url)


def expected_digest():
    return undisturbed()[0]


def files_in(run):
    """Its shards, task records and manifests."""
    walks = (os.walk(Path(run, part)) for part in ("data", "tasks", "manifests"))
    return sum(name[0] != "." for walk in walks for _, _, names in walk for name in names)


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return result


class Once(Progress):
    """Does something when a step's first task is done."""

    def __init__(self, step, deed):
        self._step, self._deed, self.done = step, deed, False

    def begin(self, title, total, kept, unit):
        self._now = title

    def advance(self, amount):
        if self._now == self._step and not self.done:
            self.done = True
            self._deed()


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def _disturbed(call, mishap, marker):
    """The first time, the worker dies or hangs when it has written its shards, but no record."""

    def instead_of_committing(*arguments):
        Path(marker).write_text(str(os.getpid()))
        return die() if mishap == "death" else time.sleep(3600)

    if not Path(marker).exists():
        Store.create = instead_of_committing
    return call()


class Disturbed(Engine):
    mishap: Literal["death", "hang"] = "death"
    marker: str

    @contextmanager
    def start(self, workload):
        with super().start(workload) as workers:
            yield _DisturbedWorkers(workers, self)


class _DisturbedWorkers:
    def __init__(self, workers, engine):
        self._workers, self._engine = workers, engine

    def map(self, calls, deadline, stage="", most=None):
        if stage == "explore":
            first = functools.partial(
                _disturbed, calls[0], self._engine.mishap, self._engine.marker
            )
            calls = [first, *calls[1:]]
        return self._workers.map(calls, deadline, stage, most)


class DisturbedLocal(Disturbed, Local):
    pass


class DisturbedRay(Disturbed, Ray):
    pass


class DisturbedBeam(Disturbed, Beam):
    pass


def disturbed(engine, marker, **settings):
    kind = f"tests.engines.job:Disturbed{engine['kind'].title()}"
    return engine | {"kind": kind, "marker": str(marker), **settings}
