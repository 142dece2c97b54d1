"""The generator of `kind: maze`, which makes its scenes."""

import random

from worldloom.core.environment import SceneDraft
from worldloom.core.settings import Json
from worldloom.generators.grids import DIRECTIONS, beyond, up_to_symmetry
from worldloom.generators.maze.environment import MazeEnvironment
from worldloom.generators.maze.scene import FLOOR, GOAL, WALL, MazeScene
from worldloom.generators.maze.settings import MazeSettings


class Maze(MazeSettings):
    """Search a maze for a goal. Only nearby cells are seen, so each turn brings information."""

    scene_class = MazeScene
    environment_class = MazeEnvironment

    def draw_scene(self, rng: random.Random) -> SceneDraft:
        """A random spanning tree of the rooms, by Kruskal's method, so there are no loops."""
        sides = range(1, self.size, 2)
        regions = {(row, column): {(row, column)} for row in sides for column in sides}
        floor = set(regions)
        doors = [(room, action) for room in regions for action in DIRECTIONS]
        for room, action in rng.sample(doors, len(doors)):
            if (other := beyond(room, action, 2)) in regions and other not in regions[room]:
                floor.add(beyond(room, action))
                joined = regions[room] | regions[other]
                regions |= dict.fromkeys(joined, joined)
        goal, every = rng.choice(sorted(floor)), range(self.size)
        symbols = dict.fromkeys(floor, FLOOR) | {goal: GOAL}
        terrain = ["".join(symbols.get((row, column), WALL) for column in every) for row in every]
        walls = [line.replace(GOAL, FLOOR) for line in terrain]
        return SceneDraft({"terrain": terrain}, up_to_symmetry(walls))

    def solution_length(self, instance: Json) -> int | None:
        return instance.get("distance")
