"""One episode on a frozen lake."""

import random

from worldloom.core.environment import Outcome
from worldloom.core.settings import Json
from worldloom.generators.frozenlake.scene import GOAL, HOLE, ICE, FrozenLakeScene
from worldloom.generators.grids import Cell
from worldloom.generators.grids.world import GridEnvironment

_ON_ARRIVAL = {
    ICE: Outcome(),
    HOLE: Outcome(ended=True),
    GOAL: Outcome(1.0, ended=True, success=True),
}


class FrozenLakeEnvironment(GridEnvironment):
    scene: FrozenLakeScene

    def __init__(self, scene: FrozenLakeScene, instance: Json, seed: int) -> None:
        super().__init__(scene, instance, seed)
        self._cell: Cell = (instance["start"][0], instance["start"][1])
        self._rng = random.Random(seed) if scene.spec["slip"] else None

    def move(self, action: str) -> Outcome:
        sample = self._rng.random() if self._rng else 0.0
        scene = self.scene
        for cell, probability in scene.slide(self._cell, action):  # noqa: B007
            sample -= probability
            if sample < 0:
                break
        self._cell, self.board = cell, scene.boards[cell]
        return _ON_ARRIVAL[scene.terrain[cell[0]][cell[1]]]

    def state(self) -> str:
        return self.scene.states[self._cell]  # a known string, whose hash is known too

    def solution(self) -> list[str]:
        """The best action from here, and those that follow if nothing slips."""
        actions, cell, visited = [], self._cell, set()
        while self.scene.tile(cell) == ICE and cell not in visited:
            visited.add(cell)
            actions.append(self.scene.best_actions[cell])
            cell = self.scene.slide(cell, actions[-1])[0][0]
        return actions
