"""The recipe keys of `kind: gymnasium`."""

import functools
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from worldloom.core.environment import SceneSource
from worldloom.core.errors import InputError, import_extra
from worldloom.core.settings import Count, Json, refusal
from worldloom.generators.graded import ShownGenerator
from worldloom.generators.gym.session import render_modes

DEFAULT_TASK = "Earn as much reward as you can."
ActionName = Annotated[str, Field(pattern=r"^[\w.-]+$")]


class GymSettings(ShownGenerator):
    id: str
    """As for `gymnasium.make`; `my_package:Name-v0` imports the package first."""
    arguments: Json = {}
    """Passed to `gymnasium.make`."""
    actions: list[ActionName] | None = None
    """A name for each action of a Discrete space, in order. By default their numbers."""
    task: str = DEFAULT_TASK
    """What the agent is told to do. A `mission` in the observation replaces the default."""
    success: Literal["info", "reward", "ending", "lasting"] = "info"
    """`info` is `is_success` in the info or, where that is absent, reaching a goal. The others are
    terminating with a positive reward, terminating at all, and reaching the time limit."""
    scenes: SceneSource = SceneSource(procedural=10)
    """Each scene is a range of seeds that no other has, so that some can be held out."""
    instances_per_scene: Count = 100
    """How many seeds of each range to reset with."""
    actions_per_turn: Count | None = 1
    """The most actions in one reply; null is no limit."""

    @model_validator(mode="after")
    def _distinct_actions(self) -> Self:
        if len({name.lower() for name in self.actions or ()}) != len(self.actions or ()):
            raise refusal("names an action twice", "actions")
        return self

    @property
    def stochastic(self) -> bool:
        """Nothing says that it is not, and equal observations need not be equal states."""
        return True

    @property
    def modules(self) -> Sequence[str]:
        return self.id.split(":")[:-1]

    def make(self) -> Any:
        """A new `gymnasium.Env`, in the render mode that `observation` needs."""
        return self._make(self._render_argument)

    def _make(self, render_argument: Json) -> Any:
        arguments = {"disable_env_checker": True} | self.arguments | render_argument
        return import_extra("gymnasium", "gym").make(self.id, **arguments)

    @functools.cached_property
    def _render_argument(self) -> Json:
        mode = "ansi" if self.observation == "text" else "rgb_array"
        if (given := self.arguments.get("render_mode")) not in (None, mode):
            raise InputError(
                f"`observation: {self.observation}` cannot use the render mode '{given}'; "
                "remove `render_mode` from `arguments`"
            )
        if "render_mode" in self.arguments and self.observation == "text":
            return {}
        try:
            env = self._make({"render_mode": None})  # its own default may open a window
        except TypeError:  # its constructor need not take the argument
            return {}
        with env:
            return {"render_mode": mode if mode in render_modes(env) else None}
