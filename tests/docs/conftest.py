import sys

import pytest


@pytest.fixture(autouse=True)
def no_examples_left_imported(monkeypatch, tmp_path):
    """Loading a recipe puts its folder on the path, and imports the plug-ins beside it."""
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield
    for file in tmp_path.glob("*.py"):
        sys.modules.pop(file.stem, None)
