"""The generator of `kind: gymnasium`, which makes its scenes."""

import functools
import json
import random
from typing import ClassVar

from worldloom.core.environment import SceneDraft
from worldloom.core.errors import InputError, import_extra
from worldloom.core.secrets import as_references
from worldloom.core.seeds import stable_id
from worldloom.core.settings import Json
from worldloom.generators.gym.environment import GymEnvironment
from worldloom.generators.gym.scene import GymScene
from worldloom.generators.gym.settings import DEFAULT_TASK, GymSettings
from worldloom.generators.gym.trial import try_out

_SEEDS_PER_SCENE = 1 << 20


class Gymnasium(GymSettings):
    """A registered Gymnasium environment."""

    scene_class = GymScene
    environment_class = GymEnvironment
    turns_per_task: ClassVar[int] = 5_000

    def check_installed(self) -> None:
        count = self._trial["actions"]
        if self.actions is not None and len(self.actions) != count:
            raise InputError(
                f"{self.id} has {count} discrete actions, and `actions` names {len(self.actions)}"
            )

    def draw_scene(self, rng: random.Random) -> SceneDraft:
        spec: Json = {"id": self.id.rpartition(":")[2], "arguments": self.arguments}
        first = rng.randrange(0, 2**31, _SEEDS_PER_SCENE)
        spec["seeds"] = [first, first + _SEEDS_PER_SCENE]
        key = stable_id(json.dumps(spec, sort_keys=True))
        spec["arguments"] = as_references(self.arguments)  # a variable among them may be a token
        shown = {"plain_text": True, "mission_is_task": self.task == DEFAULT_TASK}
        return SceneDraft(spec | self._trial | shown, split_key=key)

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
