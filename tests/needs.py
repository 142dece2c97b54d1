"""What some tests need from the machine. Call these inside a test or a fixture: each one skips,
with the reason, where the thing cannot be had."""

import functools
import importlib
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
NEEDS_SHARED = "needs other people's data, which is not in the repository:"


def shared(relative):
    """A file of other people's, kept beside the checkout. Only this skip is allowed in CI."""
    path = ROOT.parent / "shared" / relative
    if not path.exists():
        pytest.skip(f"{NEEDS_SHARED} ../shared/{relative}")
    return path


def library(name):
    try:
        return importlib.import_module(name)
    except (ImportError, OSError) as error:
        pytest.skip(f"needs {name}: {error}")


def program(name):
    path = shutil.which(name) or shutil.which(name, path=ROOT / ".tools" / "bin")
    if path is None:
        pytest.skip(f"needs the program {name}")
    return path


def tool(name):
    """A folder that the Makefile fills before the tests."""
    path = ROOT / ".tools" / name
    if not any((path / stamp).exists() for stamp in (".built", ".fetched")):
        pytest.skip(f"needs .tools/{name}, which `make test` or `make test-exports` makes")
    return path


@functools.cache
def opengl():
    """The card that EGL offers, which without a GPU is Mesa's llvmpipe."""
    from worldloom.core.errors import InputError
    from worldloom.render.gl.probe import probe_gl

    try:
        return probe_gl()
    except InputError as error:
        pytest.skip(f"needs OpenGL through EGL: {error}")
