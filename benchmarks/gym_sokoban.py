"""Loads gym-sokoban, the peer of our Sokoban in tests and benchmarks.

It needs `gym` and `pkg_resources`, which no longer install cleanly. So the Makefile unpacks it
alone into `.tools`, and its rules and room generator run here, unchanged, on Gymnasium.
"""

import functools
import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

import numpy as np

FOLDER = Path(__file__).resolve().parents[1] / ".tools" / "gym-sokoban" / "gym_sokoban"
SYMBOLS = "#_O√XP"  # ours, by the peer's number for each kind of cell


@functools.cache
def load() -> ModuleType:
    """The module that has `SokobanEnv` and `generate_room`."""
    if not FOLDER.exists():
        raise FileNotFoundError("gym-sokoban is missing; run: make .tools/gym-sokoban/.built")
    package = ModuleType("gym_sokoban")  # its own __init__ would register with gym
    package.__path__ = [str(FOLDER / "envs")]
    modules = {name: ModuleType(name) for name in ("imageio", "pkg_resources")}  # for sprites only
    for part in ("", ".utils", ".spaces", ".spaces.discrete"):
        modules[f"gym{part}"] = importlib.import_module(f"gymnasium{part}")
    with _standing_in({"gym_sokoban": package, **modules}):
        return importlib.import_module("gym_sokoban.sokoban_env")


def board_of(fixed: np.ndarray, state: np.ndarray) -> str:
    """One of the peer's rooms in our symbols."""
    cells = np.array(list(SYMBOLS))[state]
    cells[(fixed == 2) & (cells == "P")] = "S"
    cells[(fixed == 2) & (cells == "X")] = "√"
    return "\n".join(map("".join, cells))


@contextmanager
def _standing_in(modules: dict[str, ModuleType]) -> Iterator[None]:
    before = {name: sys.modules[name] for name in modules if name in sys.modules}
    sys.modules.update(modules)
    try:
        yield
    finally:
        for name in modules:
            del sys.modules[name]
        sys.modules.update(before)
