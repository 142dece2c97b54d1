"""Writing a solution out as one program."""

import functools
import inspect
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType

from worldloom.generators.robot_code.solutions import guesses, perception, reference, skills
from worldloom.generators.robot_code.tasks import TaskName

_HEAD = "from __future__ import annotations\n\nimport numpy as np"
_MOST_RESETS = 5  # more would not fit into one turn's simulated time


def reference_program(task: TaskName) -> str:
    return _program(getattr(reference, task), perception.look)


def novice_program(task: TaskName, has_state: bool, resets: int) -> str:
    """It sees poorly without the true state, and guesses where the reference would measure."""
    find = perception.ask if has_state else perception.glance
    if hasattr(guesses, task):
        return _program(getattr(guesses, task), find, min(resets, _MOST_RESETS))
    return _program(getattr(reference, task), find)


@functools.cache
def _program(solve: Callable[..., None], find: perception.Finder, *numbers: int) -> str:
    needed = dict.fromkeys(
        found for root in (find, skills.withdraw, solve) for found in _uses(root)
    )
    arguments = ", ".join(["robot", find.__name__, *map(str, numbers)])
    body = f"withdraw(robot)\n{solve.__name__}({arguments})\nrobot.finish()"
    return "\n\n".join([_HEAD, *(inspect.getsource(found).rstrip() for found in needed), body])


def _uses(function: Callable[..., object]) -> Iterator[Callable[..., object]]:
    """The functions that one calls, at any depth, and then itself."""
    for name in _names(function.__code__):
        if isinstance(called := function.__globals__.get(name), FunctionType):
            yield from _uses(called)
    yield function


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)
