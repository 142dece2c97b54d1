"""One episode of a task: with the user's class, or with tools and a final answer."""

import copy
import math
from numbers import Real
from typing import Any

from pydantic import validate_call

from worldloom.core.environment import Environment, Outcome, Scene
from worldloom.core.errors import InputError
from worldloom.core.observations import Observation
from worldloom.core.settings import Json
from worldloom.generators.content import as_observation
from worldloom.generators.python.settings import ANSWER, PythonSettings, load, takes_seed, tool_of


class TaskEnvironment(Environment):
    """Each episode has its own copy of the task."""

    def __init__(self, scene: Scene, instance: Json, seed: int) -> None:
        super().__init__(scene, instance, seed)
        self._settings: PythonSettings = scene.settings
        self._task: Json = copy.deepcopy(scene.spec["task"])
        self._own: Any = None  # the user's object
        self._shown = as_observation(
            self._reset(seed) if self._settings.environment else scene.spec["prompt"]
        )

    def observe(self) -> Observation:
        return self._shown

    def step(self, action: str) -> Outcome:
        return self._step_class(action) if self._settings.environment else self._step_tools(action)

    def close(self) -> None:
        getattr(self._own, "close", lambda: None)()

    def _checked(self, answer: str) -> float:
        if checker := self._settings.checker:
            return _reward(load(checker)(self._task, answer), checker)
        return float(_plain(answer) == _plain(str(self._task["answer"])))

    def _reset(self, seed: int) -> Any:
        self._name = str(self._settings.environment)
        self._own = load(self._name)(**self._settings.arguments)
        shown = self._own.reset(self._task, **{"seed": seed} if takes_seed(self._own.reset) else {})
        has_info = isinstance(shown, tuple) and len(shown) == 2 and isinstance(shown[1], dict)
        return shown[0] if has_info else shown

    def _step_class(self, action: str) -> Outcome:
        result = self._own.step(action)
        if not (isinstance(result, tuple) and 3 <= len(result) <= 5):
            raise InputError(
                f"{self._name}.step must return (observation, reward, done), perhaps followed by a "
                f"dict, and not {str(result)[:80]}"
            )
        shown, given, is_done, *rest = result
        info = rest.pop() if rest and isinstance(rest[-1], dict) else {}
        self._shown, reward = as_observation(shown), _reward(given, f"{self._name}.step")
        reward += self._checked(action) if is_done and self._settings.checker else 0
        success = bool(info.get("success", is_done and reward >= 1))
        return Outcome(reward, bool(is_done), success, cut_off=any(rest))

    def _step_tools(self, action: str) -> Outcome:
        for name in self._settings.tools:
            if (arguments := tool_of(name).arguments(action)) is not None:
                self._shown = as_observation(_called(name, arguments))
                return Outcome()
        given = (ANSWER.arguments(action) or {})["answer"] if self._settings.tools else action
        reward = self._checked(given if isinstance(given, str) else as_observation(given).text)
        self._shown = Observation("Your answer was taken.")
        return Outcome(reward, ended=True, success=reward >= 1)


def _called(name: str, arguments: Json) -> Any:
    """Errors of wrong arguments are shown to the agent. Any other is a fault, and no failure."""
    try:
        return validate_call(load(name))(**arguments)
    except (ValueError, LookupError, ArithmeticError) as error:
        return f"{type(error).__name__}: {error}"


def _reward(value: Any, source: str) -> float:
    number = value.item() if hasattr(value, "item") else value
    if not (isinstance(number, Real) and math.isfinite(number)):
        raise InputError(
            f"{source} must give a finite number or a bool as the reward, not {value!r}"
        )
    return float(number)


def _plain(answer: str) -> str | float:
    """So that case, spaces and the way in which a number is written do not matter."""
    text = " ".join(answer.split()).removesuffix(".").casefold()
    try:
        return float(text)
    except ValueError:
        return text
