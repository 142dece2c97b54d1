"""A maze with its goal, and what can be seen from each cell."""

import functools
import random
from collections.abc import Hashable, Iterable

from worldloom.core.abilities import Windows
from worldloom.core.search import distances_from
from worldloom.core.settings import Json
from worldloom.generators.grids import DIRECTIONS, Cell, beyond

WALL, FLOOR, GOAL, PLAYER = "#", "_", "G", "P"


class MazeScene(Windows):
    """Its spec has the `terrain`: rows of walls and floor, with the goal."""

    task = "Find the goal, and step onto it."
    rules = (
        "You are in a maze, and see only the cells around you. P is you, # a wall, _ floor and G "
        "the goal. Left, Down, Right and Up move you by one cell, unless a wall is there."
    )
    actions = tuple(DIRECTIONS)
    window_symbols = WALL + FLOOR + GOAL + PLAYER

    @property
    def window_size(self) -> int:
        return 2 * self.settings.sight + 1

    def draw_instances(self, rng: random.Random, count: int) -> Iterable[Json]:
        starts = [item for item in self.distances.items() if item[1]]
        chosen = rng.sample(starts, min(count, len(starts)))
        return [{"start": list(cell), "distance": distance} for cell, distance in chosen]

    def goal_key(self, instance: Json) -> Hashable:
        return GOAL

    def window(self, cell: Cell) -> str:
        """Beyond the outer wall there is more wall."""
        sight, size, (row, column) = self.settings.sight, self.window_size, cell
        rows = [line[column : column + size] for line in self._padded[row : row + size]]
        rows[sight] = rows[sight][:sight] + PLAYER + rows[sight][sight + 1 :]
        return "\n".join(rows)

    @functools.cached_property
    def distances(self) -> dict[Cell, int]:
        """The moves from each cell of the floor to the goal."""
        terrain = self.spec["terrain"]

        def neighbours(cell: Cell) -> list[Cell]:
            cells = (beyond(cell, action) for action in self.actions)
            return [(row, column) for row, column in cells if terrain[row][column] != WALL]

        goals = [(row, line.index(GOAL)) for row, line in enumerate(terrain) if GOAL in line]
        return distances_from(goals, neighbours)

    @functools.cached_property
    def _padded(self) -> list[str]:
        sight, terrain = self.settings.sight, self.spec["terrain"]
        rows = [WALL * sight + line + WALL * sight for line in terrain]
        return [WALL * len(rows[0])] * sight + rows + [WALL * len(rows[0])] * sight
