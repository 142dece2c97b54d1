"""The recipe keys of `kind: gymnasium`."""

import functools
import json
import random
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from worldloom.core.environment import SceneDraft, SceneSource
from worldloom.core.errors import InputError, import_extra
from worldloom.core.secrets import as_references
from worldloom.core.seeds import stable_id
from worldloom.core.settings import Count, Json, refusal
from worldloom.generators.graded import ShownGenerator
from worldloom.generators.gym.scene import GymScene
from worldloom.generators.gym.session import render_modes
from worldloom.generators.gym.trial import try_out

ActionName = Annotated[str, Field(pattern=r"^[\w.-]+$")]


class Gymnasium(ShownGenerator):
    """A registered Gymnasium environment with discrete actions. It is one scene."""

    scene_class = GymScene
    turns_per_task: ClassVar[int] = 5_000

    id: str
    """As for `gymnasium.make`; `my_package:Name-v0` imports the package first."""
    arguments: Json = {}
    """Passed to `gymnasium.make`."""
    actions: list[ActionName] | None = None
    """A name for each action, in order. By default their numbers."""
    task: str = "Earn as much reward as you can."
    """What the agent is told to do."""
    success: Literal["info", "reward", "ending", "lasting"] = "info"
    """`info` is `is_success` in the info or, where that is absent, reaching a goal. The others are
    terminating with a positive reward, terminating at all, and reaching the time limit."""
    scenes: SceneSource = SceneSource(procedural=1)
    instances_per_scene: Count = 100
    """How many seeds to reset with."""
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

    def check_installed(self) -> None:
        count = self._trial["actions"]
        if self.actions is not None and len(self.actions) != count:
            raise InputError(
                f"{self.id} has {count} actions, and `actions` names {len(self.actions)}"
            )

    def draw_scene(self, rng: random.Random) -> SceneDraft:
        spec = {"id": self.id.rpartition(":")[2], "arguments": self.arguments}
        key = stable_id(json.dumps(spec, sort_keys=True))
        spec["arguments"] = as_references(self.arguments)  # a variable among them may be a token
        return SceneDraft(spec | self._trial | {"plain_text": True}, split_key=key)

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

    @functools.cached_property
    def _trial(self) -> Json:
        gymnasium = import_extra("gymnasium", "gym")
        try:
            return try_out(self)
        except InputError as error:
            raise InputError(f"{self.id} cannot be used: {error}") from error
        except Exception as error:
            remedy = "Check `id` and `arguments`."
            if isinstance(error, ImportError | gymnasium.error.DependencyNotInstalled):
                remedy = "Install what it needs."
            elif isinstance(error, gymnasium.error.UnregisteredEnv) and not self.modules:
                remedy = f"If a package registers it, write `id: PACKAGE:{self.id}`."
            cause = str(error).rstrip(". ")
            raise InputError(f"Gymnasium cannot make {self.id}: {cause}. {remedy}") from error
