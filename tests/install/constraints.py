"""Prints constraints.txt: each dependency that pyproject.toml names, at its installed version."""

import re
import tomllib
from importlib.metadata import PackageNotFoundError, version

from tests.needs import ROOT

HEADING = (
    "# The versions that the tests run with, and that images get. `make constraints` writes this.\n"
)


def dependencies():
    """Those of the package and of its extras, but not the tools of its development."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = (v for k, v in project["optional-dependencies"].items() if k not in ("dev", "bench"))
    requirements = [*project["dependencies"], *(each for extra in extras for each in extra)]
    return sorted({re.match(r"[\w.-]+", each)[0] for each in requirements} - {"worldloom"})


def installed():
    for name in dependencies():
        try:
            yield name, version(name).partition("+")[0]  # PyTorch's builds differ only after it
        except PackageNotFoundError:
            continue


if __name__ == "__main__":
    print(HEADING + "\n".join(f"{name}=={pinned}" for name, pinned in installed()))
