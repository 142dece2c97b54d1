"""One search of a maze."""

import json

from worldloom.core.abilities import HasExpert, HasState
from worldloom.core.environment import Outcome
from worldloom.core.observations import Observation
from worldloom.core.settings import Json
from worldloom.generators.grids import Cell, beyond
from worldloom.generators.maze.scene import MazeScene


class MazeEnvironment(HasState, HasExpert):
    scene: MazeScene

    def __init__(self, scene: MazeScene, instance: Json, seed: int) -> None:
        super().__init__(scene, instance, seed)
        self._cell: Cell = (instance["start"][0], instance["start"][1])

    def observe(self) -> Observation:
        return Observation(self.scene.window(self._cell))

    def state(self) -> str:
        return json.dumps({"cell": self._cell})

    def step(self, action: str) -> Outcome:
        if (ahead := beyond(self._cell, action)) in self.scene.distances:
            self._cell = ahead
        has_arrived = not self.scene.distances[self._cell]
        return Outcome(float(has_arrived), ended=has_arrived, success=has_arrived)

    def expert_actions(self) -> list[str]:
        """It knows where the goal is, so it shows no search."""
        distances, cell, actions = self.scene.distances, self._cell, []
        while left := distances[cell]:
            nearer = (a for a in self.scene.actions if distances.get(beyond(cell, a)) == left - 1)
            actions.append(next(nearer))
            cell = beyond(cell, actions[-1])
        return actions
