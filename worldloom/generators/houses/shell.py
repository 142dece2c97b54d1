"""Floors, walls and ceilings: the skin of the air in rooms, doorways and window recesses.

Every face is cut along one grid that the whole house shares. Neighbouring faces therefore meet
vertex to vertex, which leaves no cracks, and light has vertices to be baked into.
"""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from worldloom.generators.houses.boxes import DIRECTIONS, FACINGS, Box, Facing
from worldloom.generators.houses.spec import DADO_HEIGHT, House, Room, Rug, Window
from worldloom.generators.houses.surfaces import SHELL, Paint, Surfaces, TextureSet, grid_triangles

LARGEST_CELL = 0.45
Normal = tuple[int, int, int]
Cuts = list[np.ndarray]  # the coordinates at which each axis is cut

UP, DOWN = (0, 0, 1), (0, 0, -1)
WALL_NORMALS: dict[Facing, Normal] = {facing: (*DIRECTIONS[facing], 0) for facing in FACINGS}


class Shell:
    def __init__(self, house: House, textures: TextureSet) -> None:
        self._house = house
        self._textures = textures
        self._openings = [door.box for door in house.doors] + [pane.box for pane in house.windows]
        spaces = [room.box(house.height) for room in house.rooms] + self._openings
        edges = [[box[axis + end] for box in spaces for end in (0, 3)] for axis in range(3)]
        edges[2].append(DADO_HEIGHT)
        self._cuts = [_subdivided(along_axis) for along_axis in edges]

    def of_room(self, index: int) -> Iterator[Surfaces]:
        """The room's own faces, with those of its rugs, its windows and the doorways into it."""
        house = self._house
        room, trim = house.rooms[index], Paint(house.trim)
        box = room.box(house.height)
        yield self._face(box, UP, Paint(finish=room.floor))
        yield self._face(box, DOWN, Paint(finish=room.ceiling))
        for facing in FACINGS:
            yield from self._wall(room, facing)
        for door in house.doors:
            if door.rooms[1] == index:
                yield self._face(door.box, UP, Paint(finish=room.floor))
                yield from self._reveal(door.box, door.facing, trim)
        for window in house.windows:
            if window.room == index:
                yield self._face(window.box, UP, trim)
                yield from self._reveal(window.box, window.facing, trim)
                yield self._view(window)
        yield from (self._rug(rug) for rug in house.rugs if rug.room == index)

    def _wall(self, room: Room, facing: Facing) -> Iterator[Surfaces]:
        x0, y0, x1, y1 = room.bounds
        height = self._house.height
        if dado := room.dado_on(facing):
            bands = [(0.0, DADO_HEIGHT, dado), (DADO_HEIGHT, height, room.wall_on(facing))]
        else:
            bands = [(0.0, height, room.wall_on(facing))]
        for low, high, finish in bands:
            box = (x0, y0, low, x1, y1, high)
            yield self._pierced(self._face(box, WALL_NORMALS[facing], Paint(finish=finish)))

    def _reveal(self, hole: Box, facing: Facing, paint: Paint) -> Iterator[Surfaces]:
        """The top and the two sides of a hole in a wall."""
        x, y = DIRECTIONS[facing]
        for normal in (DOWN, (y, x, 0), (-y, -x, 0)):
            yield self._face(hole, normal, paint)

    def _view(self, window: Window) -> Surfaces:
        paint = Paint(finish=window.view, glows=True)
        return _fitted(self._face(window.box, WALL_NORMALS[window.facing], paint))

    def _rug(self, rug: Rug) -> Surfaces:
        """A sheet just above the floor, cut finely enough to take the shadows of furniture."""
        x0, y0, _, x1, y1, top = rug.box
        cuts = [_subdivided([x0, x1]), _subdivided([y0, y1]), np.array([top])]
        return _fitted(_sheet(cuts, UP, Paint(finish=rug.design), self._textures))

    def _face(self, space: Box, normal: Normal, paint: Paint) -> Surfaces:
        """The side of a box of air whose normal, pointing into the air, is the given one."""
        cuts = []
        for axis, sign in enumerate(normal):
            low, high = space[axis], space[axis + 3]
            start, stop = self._cuts[axis].searchsorted((low, high))
            cuts.append(
                np.array([low if sign > 0 else high])
                if sign
                else self._cuts[axis][start : stop + 1]
            )
        return _sheet(cuts, normal, paint, self._textures)

    def _pierced(self, wall: Surfaces) -> Surfaces:
        """The wall without the triangles that lie in a doorway or a window."""
        # The first and the last vertex of a cell's first triangle are its opposite corners.
        first, _, last = wall.triangles[::2].T
        middles = ((wall.vertices[first] + wall.vertices[last]) / 2)[:, None]
        holes = np.array(self._openings).reshape(-1, 6)
        is_open = ((holes[:, :3] <= middles) & (middles <= holes[:, 3:])).all(axis=2).any(axis=1)
        is_wall = np.repeat(~is_open, 2)
        return wall._replace(
            triangles=wall.triangles[is_wall],
            texture_ids=wall.texture_ids[is_wall],
            object_ids=wall.object_ids[is_wall],
        )


def _subdivided(edges: list[float]) -> np.ndarray:
    """The edges in order, with even cuts added wherever they are over a cell apart."""
    cuts = []
    for low, high in pairwise(sorted(set(edges))):
        cells = math.ceil((high - low) / LARGEST_CELL)
        cuts += [low + (high - low) * cell / cells for cell in range(cells)]
    return np.array([*cuts, max(edges)])


def _sheet(cuts: Cuts, normal: Normal, paint: Paint, textures: TextureSet) -> Surfaces:
    """A flat grid. The axis of the normal has a single cut."""
    x, y, z = normal
    # The axes that run to the right and upwards for someone who looks at the front.
    across, rightward, up = (0, z, 1) if z else (0, -y, 2) if y else (1, x, 2)
    columns, rows = cuts[across][::rightward], cuts[up]
    grid = np.empty((len(rows), len(columns), 3))
    grid[..., across], grid[..., up] = columns, rows[:, None]
    grid[..., 3 - across - up] = cuts[3 - across - up]
    vertices = grid.reshape(-1, 3)
    triangles = grid_triangles(len(rows), len(columns)).reshape(-1, 3)
    period = paint.finish.period if paint.finish else 1.0
    return Surfaces(
        vertices=vertices,
        normals=np.full(vertices.shape, normal),
        colours=np.full(vertices.shape, paint.rgb),
        glows=np.full(len(vertices), paint.glows),
        uvs=vertices[:, (across, up)] * (rightward / period, -1 / period),
        triangles=triangles,
        texture_ids=np.full(len(triangles), textures.id_of(paint.finish)),
        object_ids=np.full(len(triangles), SHELL),
    )


def _fitted(sheet: Surfaces) -> Surfaces:
    """The sheet with its texture shown once, edge to edge."""
    low, high = sheet.uvs.min(axis=0), sheet.uvs.max(axis=0)
    # Textures repeat, so the very edge would blend with the opposite one.
    return sheet._replace(uvs=0.01 + 0.98 * (sheet.uvs - low) / (high - low))
