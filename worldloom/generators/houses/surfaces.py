"""Triangles before they are lit, and the textures that they refer to."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from worldloom.generators.houses.patterns import PATTERNS
from worldloom.generators.houses.pictures import PICTURES
from worldloom.generators.houses.spec import Finish, Rgb
from worldloom.render.mesh import NO_TEXTURE

SHELL = 0  # the object id of all but furniture
WHITE = (255, 255, 255)


class Paint(NamedTuple):
    rgb: Rgb = WHITE
    finish: Finish | None = None
    glows: bool = False  # keeps its full colour, whatever the light


class Surfaces(NamedTuple):
    vertices: np.ndarray  # (V, 3)
    normals: np.ndarray  # (V, 3), towards the air
    colours: np.ndarray  # (V, 3)
    glows: np.ndarray  # (V,)
    uvs: np.ndarray  # (V, 2)
    triangles: np.ndarray  # (T, 3)
    texture_ids: np.ndarray  # (T,)
    object_ids: np.ndarray  # (T,)


def joined(parts: Sequence[Surfaces]) -> Surfaces:
    starts = np.cumsum([0, *(len(part.vertices) for part in parts[:-1])])
    shifted = [
        part._replace(triangles=part.triangles + start)
        for part, start in zip(parts, starts, strict=True)
    ]
    return Surfaces(*(np.concatenate(column) for column in zip(*shifted, strict=True)))


def grid_triangles(rows: int, columns: int) -> np.ndarray:
    """Two triangles for each cell of a grid of vertices, as (rows - 1, columns - 1, 2, 3).

    They face along the cross product of the direction of rising column and that of rising row.
    """
    corner = np.arange(rows - 1)[:, None] * columns + np.arange(columns - 1)
    return corner[..., None, None] + np.array([[0, 1, columns + 1], [0, columns + 1, columns]])


class TextureSet:
    """Numbers finishes in order of first use, so that each is painted once."""

    def __init__(self) -> None:
        self._ids: dict[Finish, int] = {}

    def id_of(self, finish: Finish | None) -> int:
        return NO_TEXTURE if finish is None else self._ids.setdefault(finish, len(self._ids))

    def images(self) -> tuple[np.ndarray, ...]:
        return tuple(_painted(finish).copy() for finish in self._ids)


@lru_cache(maxsize=128)  # keeps the wood, cloth and leaves that every house uses
def _painted(finish: Finish) -> np.ndarray:
    colours = np.array(finish.colours, np.float32)
    if finish.pattern in PICTURES:
        return _to_bytes(PICTURES[finish.pattern](finish.seed, colours))
    # Looking pixels up in a ramp is several times faster than mixing three channels for each.
    ground, figure = colours
    ramp = _to_bytes(ground + (figure - ground) * (np.arange(256)[:, None] / 100 - 0.75))
    return ramp.take(_to_bytes((PATTERNS[finish.pattern](finish.seed) + 0.75) * 100), axis=0)


def _to_bytes(values: np.ndarray) -> np.ndarray:
    return np.clip(values, 0, 255).astype(np.uint8)
