"""The recipe keys of `kind: frozenlake`."""

import random
from typing import Annotated, ClassVar

from pydantic import Field

from worldloom.core.environment import SceneDraft
from worldloom.core.settings import Count, Json, Share
from worldloom.generators.frozenlake.scene import (
    GOAL,
    HOLE,
    ICE,
    FrozenLakeScene,
    distances_to_goal,
)
from worldloom.generators.grids import up_to_symmetry
from worldloom.generators.grids.world import GridGenerator


class FrozenLake(GridGenerator):
    """Cross slippery ice to the goal without falling into a hole."""

    scene_class = FrozenLakeScene
    presets: ClassVar = {"medium": {"size": 6, "ice": 0.8}, "hard": {"size": 8, "ice": 0.7}}

    size: Annotated[int, Field(ge=2, le=32)] = 4
    """Cells along each side."""
    ice: Annotated[float, Field(ge=0.2, le=1)] = 0.9
    """The chance that a cell is ice and not a hole."""
    slip: Share = 0.2
    """The chance that a move goes to one side or the other instead."""
    instances_per_scene: Count = 4
    """How many starting cells to draw on each lake."""
    actions_per_turn: Count | None = 2
    """The most actions in one reply; null is no limit."""

    @property
    def stochastic(self) -> bool:
        return self.slip > 0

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
        while True:  # at the least `ice`, one draw in three has a way to the goal
            tiles = [ICE if rng.random() < self.ice else HOLE for _ in range(size * size)]
            tiles[rng.randrange(size * size)] = GOAL
            terrain = ["".join(tiles[row * size : (row + 1) * size]) for row in range(size)]
            if len(distances_to_goal(terrain)) > 1:
                return SceneDraft({"terrain": terrain, "slip": self.slip}, up_to_symmetry(terrain))
