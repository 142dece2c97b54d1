"""Installs the last commit as users would, each way in a clean environment, and puts it to work.

`python -m tests.install [NAME...]`, where a name is `wheel`, `git` or an extra. The first two are
installed with pip, and the extras with uv if it is on PATH, since that is much quicker.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.install.jobs import JOBS
from tests.needs import ROOT


def call(*command, **options):
    subprocess.run([*map(str, command)], check=True, **options)


def build_wheel(folder):
    """From a clone, so that a file which was never committed is missed here too."""
    call("git", "clone", "--quiet", ROOT, folder / "clone")
    call(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "./clone", cwd=folder)
    shutil.rmtree(folder / "clone")
    return next(folder.glob("*.whl"))


def install(name, wheel, home):
    requirement = {"wheel": wheel, "git": f"git+{ROOT.as_uri()}"}.get(name, f"{wheel}[{name}]")
    call(sys.executable, "-m", "venv", "--clear", "--without-pip", home)
    python = home / "bin/python"
    if name not in ("wheel", "git") and shutil.which("uv"):
        call("uv", "pip", "install", "--quiet", "--python", python, requirement)
    else:
        pip = [sys.executable, "-m", "pip", "--python", python]
        call(*pip, "install", "--quiet", "--no-compile", requirement)


def main(names):
    if unknown := set(names) - set(JOBS):
        sys.exit(f"there is no {', '.join(unknown)}; choose from: {', '.join(JOBS)}")
    failed = []
    with tempfile.TemporaryDirectory(prefix="worldloom-install-") as scratch:
        wheel, home = build_wheel(Path(scratch)), Path(scratch, "environment")
        for name in names:
            print(f"== {name}", flush=True)
            # The extras share compiled code. A base install has to compile and keep its own.
            shared = {} if name in ("wheel", "git") else {"NUMBA_CACHE_DIR": f"{scratch}/numba"}
            try:
                install(name, wheel, home)
                job = [sys.executable, "-m", "tests.install.jobs", name, home]
                call(*job, cwd=ROOT, env=os.environ | shared)
            except subprocess.CalledProcessError:
                failed.append(name)
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")
    print(f"passed: {', '.join(names)}")


main(sys.argv[1:] or list(JOBS))
