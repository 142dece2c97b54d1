"""Where an agent can stand in a house, and the paths between those places.

Steps have one length and turns are right angles, so an agent never leaves a square lattice.
"""

import functools
import math
from collections.abc import Iterable
from typing import NamedTuple

from worldloom.generators.houses import Furniture, House
from worldloom.generators.houses.boxes import DIRECTIONS, FACINGS
from worldloom.generators.views.motion import Pose

Cell = tuple[int, int]

# Quarter turns anticlockwise from the direction that the agent faces.
MOVES = {"move_forward": 0, "move_backward": 2, "move_right": 3, "move_left": 1}
TURNS = {"turn_right": -1, "turn_left": 1}
LOOKS = {"look_up": 1, "look_down": -1}
ACTIONS = (*MOVES, *TURNS, *LOOKS)
TILT, LOWEST_TILT, HIGHEST_TILT = 30, -2, 1  # degrees in one look; looks from level

_EYE_HEIGHT, _BODY_HEIGHT, _HALF_WIDTH = 1.5, 1.6, 0.18  # metres
_HEADINGS = [DIRECTIONS[facing] for facing in FACINGS]
_MOVE_FOR = {quarters: action for action, quarters in MOVES.items()}
_LONGEST_SIDESTEP = 2  # moves


class Stance(NamedTuple):
    cell: Cell
    heading: int  # quarter turns anticlockwise from north
    tilt: int = 0


class Floor:
    def __init__(self, house: House, step: float) -> None:
        self.house = house
        self.step = step
        self._exits = functools.cache(self._find_exits)

    def pose(self, stance: Stance) -> Pose:
        x, y = self.position(stance.cell)
        yaw = (0.0, 90.0, 180.0, -90.0)[stance.heading]
        return x, y, _EYE_HEIGHT, -90.0 + TILT * stance.tilt, 0.0, yaw

    def stance(self, pose: Pose) -> Stance:
        x, y, _, pitch, _, yaw = pose
        cell = round(x / self.step), round(y / self.step)
        return Stance(cell, round(yaw / 90) % 4, round((pitch + 90) / TILT))

    def position(self, cell: Cell) -> tuple[float, float]:
        return round(cell[0] * self.step, 6), round(cell[1] * self.step, 6)

    def after(self, stance: Stance, action: str) -> Stance:
        """A move that is blocked, or a look beyond the limits, changes nothing."""
        cell, heading, tilt = stance
        if action in MOVES:
            cell = self._exits(cell).get((heading + MOVES[action]) % 4, cell)
        elif action in TURNS:
            heading = (heading + TURNS[action]) % 4
        else:
            tilt = min(max(tilt + LOOKS[action], LOWEST_TILT), HIGHEST_TILT)
        return Stance(cell, heading, tilt)

    def steps_ahead(self, stance: Stance) -> int:
        """How often move_forward would succeed."""
        cell, steps = stance.cell, 0
        while stance.heading in self._exits(cell):
            cell, steps = self._exits(cell)[stance.heading], steps + 1
        return steps

    @functools.cached_property
    def cells(self) -> list[Cell]:
        """The largest connected part of the floor, which leaves out nooks behind furniture."""
        parts: list[dict[Cell, int]] = []
        for room in self.house.rooms:
            for cell in self._cells_within(*room.bounds):
                if not any(cell in part for part in parts) and self._is_clear(cell, cell):
                    parts.append(self.moves_to([cell]))
        largest = max(parts, key=len)
        return sorted(largest)

    def distance(self, cell: Cell, piece: Furniture) -> float:
        """Metres to the middle of an object, seen from above. From another room it is infinite."""
        (x, y), (x0, y0, x1, y1) = self.position(cell), self.house.rooms[piece.room].bounds
        return math.dist((x, y), middle(piece)) if x0 <= x <= x1 and y0 <= y <= y1 else math.inf

    def moves_to(self, goals: Iterable[Cell], limit: float = math.inf) -> dict[Cell, int]:
        """The fewest moves to any of the goals, from each cell that needs at most `limit`."""
        moves = dict.fromkeys(goals, 0)
        queue = list(moves)
        for cell in queue:
            for neighbour in self._exits(cell).values() if moves[cell] < limit else ():
                if neighbour not in moves:
                    moves[neighbour] = moves[cell] + 1
                    queue.append(neighbour)
        return moves

    def route(self, stance: Stance, moves: dict[Cell, int]) -> list[str]:
        """The fewest moves to a goal, turning to face forward on all but the shortest legs."""
        actions, heading = list[str](), stance.heading
        for direction, length in self._legs(stance, moves):
            if length > _LONGEST_SIDESTEP or (direction - heading) % 4 == 2:
                actions += _turns(heading, direction)
                heading = direction
            actions += [_MOVE_FOR[(direction - heading) % 4]] * length
        return actions

    def shortest(self, start: Stance, goal: Stance, limit: int) -> list[str] | None:
        """An agent can move in any direction at any heading, so turns and moves are independent."""
        rise = goal.tilt - start.tilt
        actions = _turns(start.heading, goal.heading)
        actions += ["look_up"] * rise + ["look_down"] * -rise
        moves = self.moves_to([goal.cell], limit - len(actions))
        if len(actions) > limit or start.cell not in moves:
            return None
        for direction, length in self._legs(start._replace(heading=goal.heading), moves):
            actions += [_MOVE_FOR[(direction - goal.heading) % 4]] * length
        return actions

    def _legs(self, stance: Stance, moves: dict[Cell, int]) -> list[tuple[int, int]]:
        """A shortest path as straight stretches: each one's direction and length."""
        cell, direction, legs = stance.cell, stance.heading, list[tuple[int, int]]()
        while moves[cell]:
            exits = self._exits(cell)
            nearer = [side for side in exits if moves.get(exits[side]) == moves[cell] - 1]
            direction = direction if direction in nearer else nearer[0]
            so_far = legs.pop()[1] if legs and legs[-1][0] == direction else 0
            legs.append((direction, so_far + 1))
            cell = exits[direction]
        return legs

    def _find_exits(self, cell: Cell) -> dict[int, Cell]:
        """By direction."""
        around = {side: (cell[0] + i, cell[1] + j) for side, (i, j) in enumerate(_HEADINGS)}
        return {
            side: neighbour for side, neighbour in around.items() if self._is_clear(cell, neighbour)
        }

    def _is_clear(self, start: Cell, end: Cell) -> bool:
        """Whether the body fits along the whole step, so that no step jumps over anything thin."""
        (x0, y0), (x1, y1) = sorted(map(self.position, (start, end)))
        half = _HALF_WIDTH
        return self.house.fits((x0 - half, y0 - half, 0.0, x1 + half, y1 + half, _BODY_HEIGHT))

    def _cells_within(self, x0: float, y0: float, x1: float, y1: float) -> list[Cell]:
        columns, rows = (
            range(math.ceil(low / self.step), math.floor(high / self.step) + 1)
            for low, high in ((x0, x1), (y0, y1))
        )
        return [(i, j) for i in columns for j in rows]


def middle(piece: Furniture) -> tuple[float, float]:
    x0, y0, _, x1, y1, _ = piece.box
    return (x0 + x1) / 2, (y0 + y1) / 2


def _turns(heading: int, wanted: int) -> list[str]:
    quarters = (wanted - heading) % 4
    return ["turn_right"] if quarters == 3 else ["turn_left"] * quarters
