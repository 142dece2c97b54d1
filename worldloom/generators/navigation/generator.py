"""The generator of `kind: navigation`, which makes its scenes."""

import random
from typing import ClassVar

from worldloom.core.environment import SceneDraft
from worldloom.core.observations import IMAGE
from worldloom.core.settings import Json
from worldloom.generators.navigation.environment import NavigationEnvironment
from worldloom.generators.navigation.scene import NavigationScene
from worldloom.generators.navigation.settings import NavigationSettings


class Navigation(NavigationSettings):
    """Walk through a house to the object that an instruction asks for."""

    scene_class = NavigationScene
    environment_class = NavigationEnvironment
    scenes_per_block: ClassVar[int] = 8
    turns_per_task: ClassVar[int] = 2_000

    def check_instance(self, instance: Json) -> None:
        if not isinstance(instruction := instance.get("instruction"), str) or IMAGE in instruction:
            raise ValueError(f"`instruction` should be text with no {IMAGE}")

    def draw_scene(self, rng: random.Random) -> SceneDraft:
        return self.scenes.draw(rng)
