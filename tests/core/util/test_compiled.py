import os
import subprocess
import sys

import pytest

from tests.needs import ROOT

CALLEE = """
from worldloom.core.util.compiled import compiled

@compiled(fastmath=True)
def step():
    return {step}
"""
PROGRAM = """
import ast, sys
from callee import step
from worldloom.core.util.compiled import compiled

@compiled
def advance(x):
    return x + step()

results = [advance(ast.literal_eval(argument)) for argument in sys.argv[1:]]
print(*results, "compiled" if advance.stats.cache_misses else "cached")
"""


class Install:
    """A program with compiled functions in two files, and a HOME and TMPDIR of its own."""

    def __init__(self, root):
        self.code, self.home, self.temporary = root / "code", root / "home", root / "temporary"
        self.code.mkdir()
        self.temporary.mkdir()
        (self.code / "program.py").write_text(PROGRAM)
        self.set_step(1)

    def set_step(self, step):
        (self.code / "callee.py").write_text(CALLEE.format(step=step))

    def make_unwritable(self):
        # A file where a folder should be stops even root, whom permissions do not.
        (self.code / "__pycache__").touch()
        self.home.touch()

    def start(self, *arguments):
        environment = {"HOME": self.home, "TMPDIR": self.temporary, "PYTHONPATH": ROOT}
        command = [sys.executable, "-B", self.code / "program.py", *arguments]
        return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)

    def run(self, *arguments):
        return self.start(*arguments).communicate()[0].strip()


@pytest.fixture
def install(tmp_path):
    return Install(tmp_path)


def test_an_edited_callee_or_a_cut_off_entry_is_compiled_again(install):
    assert install.run("1") == "2 compiled"
    install.set_step(5)
    assert install.run("1") == "6 compiled"
    for entry in (install.code / "__pycache__").glob("*.nbc"):
        entry.write_bytes(entry.read_bytes()[:500])
    assert install.run("1") == "6 compiled"


def test_a_read_only_install_with_no_home_caches_in_a_private_temporary_folder(install):
    install.make_unwritable()
    assert [install.run("1"), install.run("1")] == ["2 compiled", "2 cached"]
    (folder,) = install.temporary.iterdir()
    assert folder.stat().st_mode & 0o777 == 0o700


def test_a_temporary_folder_that_others_can_write_to_is_not_used(install):
    install.make_unwritable()
    folder = install.temporary / f"worldloom-{os.getuid()}"
    folder.mkdir()
    folder.chmod(0o777)
    assert install.run("1") == "2 compiled"
    assert not list(folder.iterdir())


def test_processes_that_compile_at_once_all_leave_their_code(install):
    processes = [install.start("1"), install.start("1.5")]
    assert [process.communicate()[0].split()[0] for process in processes] == ["2", "2.5"]
    assert install.run("1", "1.5") == "2 2.5 cached"
