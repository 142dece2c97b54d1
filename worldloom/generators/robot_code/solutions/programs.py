"""Writing a solution out as one program."""

import functools
import inspect
from collections.abc import Callable, Iterable, Iterator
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


def program_using(functions: Iterable[Callable[..., object]], code: str) -> str:
    """Some code, after the source of these functions and of all that they call."""
    needed = dict.fromkeys(used for function in functions for used in _uses(function))
    return "\n\n".join([_HEAD, *(inspect.getsource(used).rstrip() for used in needed), code])


@functools.cache
def _program(solve: Callable[..., None], find: perception.Finder, *numbers: int) -> str:
    arguments = ", ".join(["robot", find.__name__, *map(str, numbers)])
    code = f"withdraw(robot)\n{solve.__name__}({arguments})\nrobot.finish()"
    return program_using([find, skills.withdraw, solve], code)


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
