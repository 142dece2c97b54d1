"""The recipe keys of `kind: gymnasium`."""

import functools
import json
import random
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from worldloom.core.environment import SceneDraft, SceneSource
from worldloom.core.errors import InputError, import_extra
from worldloom.core.seeds import stable_id
from worldloom.core.settings import Count, Json, refusal
from worldloom.generators.graded import ShownGenerator
from worldloom.generators.gym.adapter import GymScene

ActionName = Annotated[str, Field(pattern=r"^[\w.-]+$")]


class _Probe(NamedTuple):
    actions: int
    render_mode: str | None  # the one that gives the observations asked for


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
    """`is_success` in the info, ending with a reward, any ending, or reaching the time limit."""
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
        count = self._probe.actions
        if self.actions is not None and len(self.actions) != count:
            raise InputError(
                f"{self.id} has {count} actions, and `actions` names {len(self.actions)}"
            )

    def draw_scene(self, rng: random.Random) -> SceneDraft:
        spec = {"id": self.id.rpartition(":")[2], "arguments": self.arguments}
        key = stable_id(json.dumps(spec, sort_keys=True))
        return SceneDraft(spec | {"actions": self._probe.actions}, split_key=key)

    def make(self) -> Any:
        arguments = {"render_mode": self._probe.render_mode, "disable_env_checker": True}
        return import_extra("gymnasium", "gym").make(self.id, **arguments | self.arguments)

    @functools.cached_property
    def _probe(self) -> _Probe:
        gymnasium = import_extra("gymnasium", "gym")
        try:
            with gymnasium.make(self.id, **self.arguments) as probe:
                space, modes = probe.action_space, probe.metadata.get("render_modes", [])
            if self.observation != "text" and "rgb_array" in modes:
                with gymnasium.make(self.id, render_mode="rgb_array", **self.arguments) as probe:
                    probe.reset(seed=0)
                    probe.render()  # the library that it draws with may be missing
        except Exception as error:
            raise InputError(f"Gymnasium cannot make {self.id}: {error}") from error
        if not isinstance(space, gymnasium.spaces.Discrete):
            raise InputError(f"{self.id} has the actions {space}, and only Discrete ones will do")
        if self.observation != "text" and "rgb_array" not in modes:
            raise InputError(f"{self.id} draws no pictures; use `observation: text`")
        as_text = "ansi" if "ansi" in modes else None
        return _Probe(int(space.n), as_text if self.observation == "text" else "rgb_array")
