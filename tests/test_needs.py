"""A checkout with no ../shared beside it passes in CI."""

import os
import re
import shutil
import subprocess
import sys

from tests.needs import ROOT

TESTS = """
import pytest
from tests import needs

@pytest.fixture(scope="module")
def scene():
    return needs.shared("data/a.ply")

def test_data():
    needs.shared("data/a.ply")

def test_data_in_a_fixture(scene):
    pass

def test_program():
    needs.program("no-such-program")
"""


def test_only_a_lack_of_other_peoples_data_may_skip_in_ci(tmp_path):
    tests = tmp_path / "checkout/tests"
    tests.mkdir(parents=True)
    for name in ("conftest", "isolation", "needs", "servers"):
        shutil.copy(ROOT / f"tests/{name}.py", tests)
    (tests / "test_a.py").write_text(TESTS)
    variables = os.environ | {"CI": "true", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "-ra"]
    output = subprocess.run(command, cwd=tests.parent, env=variables, capture_output=True).stdout
    assert b"1 failed, 2 skipped" in output
    assert b"FAILED tests/test_a.py::test_program" in output
    assert b"../shared/data/a.ply" in output


def test_tests_reach_other_peoples_data_only_through_needs():
    """`needs.shared` skips, and pytest refuses a skip during import or collection."""
    direct_path = re.compile(r"""\.\./shared|(parent|parents\[\d\]) / ["']shared""")
    readers = {path for path in ROOT.glob("tests/**/*.py") if direct_path.search(path.read_text())}
    assert readers == {ROOT / "tests/needs.py", ROOT / "tests/test_needs.py"}
