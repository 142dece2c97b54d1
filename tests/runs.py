"""Making runs in tests."""

import json
import os
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

from tests.needs import ROOT
from worldloom import pipeline
from worldloom.core.errors import WorldloomError
from worldloom.engines.engine import Engine, attempt

LAKES = {"kind": "frozenlake", "scenes": {"procedural": 10}}
ROOMS = {
    "kind": "views",
    "scenes": {"procedural": 2, "rooms": {"max": 2}},
    "instances_per_scene": 4,
    "image": {"size": 64},
}


class InProcess(Engine):
    """Spares a test the start of worker processes."""

    workers: int = 1

    def start(self, workload):
        return nullcontext(self)

    def map(self, calls, deadline, stage="", most=None):
        for position, call in enumerate(calls):
            result = attempt(call)
            if isinstance(result, WorldloomError):
                raise result
            yield position, result


def write_recipe(folder, name="recipe", **keys):
    """A recipe file whose output is the folder `name` beside it."""
    path = Path(folder, f"{name}.yaml")
    path.write_text(json.dumps({"output": str(Path(folder, name)), **keys}, indent=2))
    return path


def make_run(folder, name="recipe", until=None, **keys):
    """Run or resume a recipe, by default in this process."""
    keys.setdefault("engine", "tests.runs:InProcess")
    return pipeline.run(pipeline.load_recipe(write_recipe(folder, name, **keys)), until=until)


def rows(run, table):
    return run.table(table).to_table().to_pylist()


def command(*arguments):
    return [sys.executable, "-m", "worldloom", *map(str, arguments)]


def environment(**variables):
    """For a child process, which can then import the tests' plug-ins."""
    return {**os.environ, "PYTHONPATH": str(ROOT), **variables}


def cli(*arguments, cwd=None, **variables):
    return subprocess.run(
        command(*arguments), cwd=cwd, env=environment(**variables), capture_output=True, text=True
    )
