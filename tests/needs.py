"""What some tests need from the machine. Call these inside a test or a fixture: each one skips,
with the reason, where the thing cannot be had."""

import functools
import importlib
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


def shared(relative):
    """A file of other people's, kept beside the checkout."""
    path = ROOT.parent / "shared" / relative
    if not path.exists():
        pytest.skip(f"needs ../shared/{relative}")
    return path


def library(name):
    try:
        return importlib.import_module(name)
    except (ImportError, OSError) as error:
        pytest.skip(f"needs {name}: {error}")


def program(name):
    found = shutil.which(name) or shutil.which(name, path=ROOT / ".tools" / "bin")
    if found is None:
        pytest.skip(f"needs the program {name}")
    return found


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
