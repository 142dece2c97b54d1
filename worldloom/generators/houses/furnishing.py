"""Fills a room with furniture while keeping it walkable."""

import random
from collections.abc import Iterable
from typing import NamedTuple

from worldloom.generators.houses.arrangements import Arrange, Item, draw_size
from worldloom.generators.houses.boxes import (
    FACINGS,
    Box,
    Facing,
    Frame,
    collides,
    enclosing,
    to_millimetres,
    turned,
    widened,
)
from worldloom.generators.houses.catalogue import ANY, CATALOGUE
from worldloom.generators.houses.palette import draw_shade
from worldloom.generators.houses.spec import RELIEF, Door, Furniture, Rgb

WALKWAY = 0.7  # the width of every route, and the free floor in front of every piece
HEADROOM = 1.8
WALL_GAP = RELIEF + 0.01
# Kitchen units are painted alike, as one fitted set.
MATCHING = {"sink": "counter", "wall cabinet": "counter", "kitchen island": "counter"}


class Look(NamedTuple):
    colour: str
    rgb: Rgb
    accent: Rgb
    variant: int


class Furnisher:
    """One room, and the space in it that is taken or promised."""

    def __init__(self, rng: random.Random, index: int, box: Box, doors: Iterable[Door]) -> None:
        self.rng = rng
        self.index = index
        self.box = box
        self.walls = [Frame(box, facing) for facing in FACINGS]
        self.furniture: list[Furniture] = []
        self.groups: list[Box] = []  # the extent of each arrangement
        self.taken: list[Box] = []  # by furniture, and by the light in front of windows
        self.landings = [self._landing(door) for door in doors if index in door.rooms]
        self.routes = _routes_between(self.landings)
        self.clearances: list[Box] = []
        self._fitted_look = self._draw_look("counter")

    def against_wall(self, arrange: Arrange, attempts: int) -> bool:
        """Try to stand an arrangement against a wall, with free floor in front of it."""
        items = arrange(self.rng)
        left, _, low, right, depth, high = enclosing(item.box for item in items)
        width, front = right - left, WALL_GAP + depth
        # A bed or a lounge reaches far into the room, so one must also get round its corners.
        wing = WALKWAY if depth > 1.1 else 0.0
        blocked = self.taken + self.landings + self.routes + self.clearances
        for _ in range(attempts):
            wall = self.rng.choice(self.walls)
            slack = wall.width - width - 2 * WALL_GAP
            if slack < 0 or front + WALKWAY > wall.depth:
                continue
            # Overshooting the ends, then clamping, puts a good share of pieces into corners.
            start = WALL_GAP + slack * min(1.0, max(0.0, self.rng.uniform(-0.15, 1.15)))
            extent = wall.place((start, start + width), (0.0, front), (low, high))
            if collides(extent, blocked):
                continue
            across = (start - wing, start + width + wing)
            clearance = wall.place(across, (front, front + WALKWAY), (low, min(high, HEADROOM)))
            if not collides(clearance, self.taken):
                self.clearances.append(clearance)
                self._add_group(items, wall, start - left, WALL_GAP)
                return True
        return False

    def free_standing(self, arrange: Arrange, attempts: int) -> bool:
        """Try to stand an arrangement in the open. It may cross a route, as one can go round it."""
        items = arrange(self.rng)
        left, _, _, right, depth, high = enclosing(item.box for item in items)
        width = right - left
        blocked = self.landings + self.clearances
        for _ in range(attempts):
            wall = self.rng.choice(self.walls)
            slack = (wall.width - width - 2 * WALKWAY, wall.depth - depth - 2 * WALKWAY)
            if min(slack) < 0:
                continue
            start, back = [WALKWAY + self.rng.triangular(0.0, spare) for spare in slack]
            extent = wall.place((start, start + width), (back, back + depth), (0.0, high))
            ring = widened(extent, WALKWAY)
            if not collides(extent, blocked) and not collides(ring, self.taken):
                self.clearances.append(ring)
                self._add_group(items, wall, start - left, back)
                return True
        return False

    def add_clutter(self) -> None:
        """Put small things on flat tops, each in its own share of the width."""
        for host in list(self.furniture):
            if carries := CATALOGUE[host.name].carries:
                top = Frame(host.box, host.facing)
                shares = min(len(carries), max(1, int(top.width / 0.55)))
                for share, name in enumerate(self.rng.sample(carries, shares)):
                    if self.rng.random() < 0.8:
                        self._stand_on(top, name, (share + 0.5) / shares)

    def _stand_on(self, top: Frame, name: str, position: float) -> None:
        width, depth, height = draw_size(self.rng, name)
        left, back, base = top.width * position - width / 2, (top.depth - depth) / 2, top.box[5]
        box = top.place((left, left + width), (back, back + depth), (base, base + height))
        if 0 <= left <= top.width - width and back >= 0 and not collides(box, self.taken):
            self._add(name, box, top.facing, self._draw_look(name))

    def _landing(self, door: Door) -> Box:
        """The floor just inside a doorway."""
        facing = door.facing if door.rooms[1] == self.index else turned(door.facing, 2)
        wall = Frame(self.box, facing)
        left, right = wall.across(door.box)
        return wall.place((left - 0.1, right + 0.1), (0.0, 1.1), (0.0, self.box[5]))

    def _add_group(self, items: list[Item], wall: Frame, across: float, out: float) -> None:
        looks = {"counter": self._fitted_look}
        for name, (x0, y0, z0, x1, y1, z1), turns in items:
            family = MATCHING.get(name, name)
            if family not in looks:
                looks[family] = self._draw_look(name)
            top = self.box[5] if name == "pendant lamp" else z1
            box = wall.place((across + x0, across + x1), (out + y0, out + y1), (z0, top))
            self._add(name, box, turned(wall.facing, turns), looks[family])
        self.groups.append(enclosing(self.taken[-len(items) :]))

    def _add(self, name: str, box: Box, facing: Facing, look: Look) -> None:
        box = to_millimetres(box)
        self.taken.append(box)
        self.furniture.append(
            Furniture(name=name, room=self.index, box=box, facing=facing, **look._asdict())
        )

    def _draw_look(self, name: str) -> Look:
        rng = self.rng
        colour = rng.choice(CATALOGUE[name].colours)
        accent = draw_shade(rng, rng.choice(ANY))
        return Look(colour, draw_shade(rng, colour), accent, rng.getrandbits(8))


def _routes_between(landings: list[Box]) -> list[Box]:
    """Strips of floor that lead, with one turn, from each landing to the first."""
    middles = [((box[0] + box[3]) / 2, (box[1] + box[4]) / 2) for box in landings]
    routes = []
    for x, y in middles[1:]:
        hub_x, hub_y = middles[0]
        along_x = (min(x, hub_x), y, 0.0, max(x, hub_x), y, HEADROOM)
        along_y = (hub_x, min(y, hub_y), 0.0, hub_x, max(y, hub_y), HEADROOM)
        routes += [widened(along_x, WALKWAY / 2), widened(along_y, WALKWAY / 2)]
    return routes
