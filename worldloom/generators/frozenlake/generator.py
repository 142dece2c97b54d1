"""The generator of `kind: frozenlake`, which makes its scenes."""

import random

from worldloom.core.environment import SceneDraft
from worldloom.core.settings import Json
from worldloom.generators.frozenlake.environment import FrozenLakeEnvironment
from worldloom.generators.frozenlake.scene import (
    GOAL,
    HOLE,
    ICE,
    FrozenLakeScene,
    distances_to_goal,
)
from worldloom.generators.frozenlake.settings import FrozenLakeSettings
from worldloom.generators.grids import up_to_symmetry


class FrozenLake(FrozenLakeSettings):
    """Cross slippery ice to the goal without falling into a hole."""

    scene_class = FrozenLakeScene
    environment_class = FrozenLakeEnvironment

    def adopt_scene(self, name: str, spec: Json) -> SceneDraft:
        terrain, slip = spec.get("terrain"), spec.get("slip", self.slip)
        is_text = isinstance(terrain, list) and all(isinstance(row, str) for row in terrain)
        rows: list[str] = spec["terrain"] if is_text else []
        tiles = "".join(rows)
        if len(set(map(len, rows))) != 1 or tiles.replace(ICE, "").replace(HOLE, "") != GOAL:
            raise ValueError(f"`terrain` must be equally long rows of {ICE}, {HOLE} and one {GOAL}")
        if slip != self.slip:
            raise ValueError(f"`slip` is {slip}, and the environment's is {self.slip}")
        return SceneDraft({"terrain": rows, "slip": self.slip}, up_to_symmetry(rows))

    def draw_scene(self, rng: random.Random) -> SceneDraft:
        size = self.size
        while True:  # at the least `ice`, one sample in three has a path to the goal
            tiles = [ICE if rng.random() < self.ice else HOLE for _ in range(size * size)]
            tiles[rng.randrange(size * size)] = GOAL
            terrain = ["".join(tiles[row * size : (row + 1) * size]) for row in range(size)]
            if len(distances_to_goal(terrain)) > 1:
                return SceneDraft({"terrain": terrain, "slip": self.slip}, up_to_symmetry(terrain))
