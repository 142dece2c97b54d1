"""Turns a stored house into a mesh, with no randomness, and bakes light into its vertex colours.

Lighting uses only arithmetic and square roots, as they give the same bits on every platform.
"""

import numpy as np

from worldloom.generators.houses.boxes import DIRECTIONS
from worldloom.generators.houses.models import solids_of
from worldloom.generators.houses.shell import Shell
from worldloom.generators.houses.solids import solid_surfaces
from worldloom.generators.houses.spec import House
from worldloom.generators.houses.surfaces import Surfaces, TextureSet, joined
from worldloom.generators.houses.trim import trim_of_room
from worldloom.render.mesh import Mesh

AMBIENT = 0.72
# Ambient light leans this way, so that faces which meet at an edge never have the same shade.
LEAN = (0.07, 0.035, 0.08)
CEILING_LIGHT = 0.36
DAYLIGHT = 0.3
LAMP_GLOW = 0.3
SEE_THROUGH = ("chair", "stool", "office chair", "plant", "floor lamp", "pendant lamp")


def build_mesh(house: House) -> Mesh:
    """The house with its light baked in. The shell has object id 0, and `furniture[i]` has i + 1.

    Triangles are anticlockwise from the air, and outer walls have no outer skin, so a camera that
    is outdoors or inside an object sees back faces.
    """
    textures = TextureSet()
    shell = Shell(house, textures)
    lit = []
    for room in range(len(house.rooms)):
        solids = list(trim_of_room(house, room))
        for index, piece in enumerate(house.furniture):
            if piece.room == room:
                solids += solids_of(piece, object_id=index + 1)
        lit.append(_lit_solids(solid_surfaces(solids, textures), house, room))
        lit.append(_lit_shell(joined(list(shell.of_room(room))), house, room))
    whole = joined(lit)
    return Mesh(
        vertices=whole.vertices.astype(np.float32),
        triangles=whole.triangles.astype(np.int32),
        colours=whole.colours.astype(np.uint8),
        uvs=whole.uvs.astype(np.float32),
        texture_ids=whole.texture_ids.astype(np.int32),
        object_ids=whole.object_ids.astype(np.int32),
        textures=textures.images(),
    )


def _lit_shell(shell: Surfaces, house: House, room: int) -> Surfaces:
    """Light for floors, walls and ceilings, which darken in corners and near furniture."""
    points, normals = _columns(shell.vertices), _columns(shell.normals)
    light = _direct(points, normals, house, room)
    light *= _corner_shade(points, normals, house, room) * _contact_shade(points, house, room)
    return _with_light(shell, light, house, room)


def _lit_solids(solids: Surfaces, house: House, room: int) -> Surfaces:
    """Light for furniture and trim, which darken towards the floor."""
    points, normals = _columns(solids.vertices), _columns(solids.normals)
    light = _direct(points, normals, house, room) * np.minimum(1.0, 0.76 + 0.42 * points[2])
    # Tops are brighter than sides, which shows the form of things that are all of one colour.
    light *= 0.93 + 0.12 * normals[2]
    return _with_light(solids, light, house, room)


def _columns(vectors: np.ndarray) -> np.ndarray:
    """As (3, N), on which NumPy is far faster than on rows of three."""
    return np.ascontiguousarray(vectors.T, np.float32)


def _with_light(surfaces: Surfaces, light: np.ndarray, house: House, room: int) -> Surfaces:
    gain = np.minimum(light, 1.06)[:, None] * (np.array(house.rooms[room].light) / 255)
    gain[surfaces.glows] = 1.0
    return surfaces._replace(colours=np.minimum(surfaces.colours * gain, 255))


def _direct(points: np.ndarray, normals: np.ndarray, house: House, room: int) -> np.ndarray:
    light = AMBIENT + LEAN[0] * normals[0] + LEAN[1] * normals[1] + LEAN[2] * np.abs(normals[2])
    for *position, strength, reach in _sources(house, room):
        rays = np.array(position, np.float32)[:, None] - points
        squared = (rays * rays).sum(axis=0) + 0.01
        # Half-Lambert: light wraps round a little, as bounced light would.
        facing = 0.5 + 0.5 * (rays * normals).sum(axis=0) / np.sqrt(squared)
        light += strength * facing / (1 + squared / (reach * reach))
    return light


def _sources(house: House, room: int) -> list[tuple[float, float, float, float, float]]:
    """The x, y, z and strength of each light, and the distance at which it has halved."""
    x0, y0, x1, y1 = house.rooms[room].bounds
    reach = 0.4 * (x1 - x0 + y1 - y0)
    sources = [(*house.rooms[room].lamp, house.height - 0.7, CEILING_LIGHT, reach)]
    for window in house.windows:
        if window.room == room:
            (dx, dy), box = DIRECTIONS[window.facing], window.box
            x, y = (box[0] + box[3]) / 2 + 0.6 * dx, (box[1] + box[4]) / 2 + 0.6 * dy
            sources.append((x, y, 1.3, DAYLIGHT, 1.4))
    for piece in house.furniture:
        if piece.room == room and piece.name in ("floor lamp", "table lamp"):
            x0, y0, _, x1, y1, top = piece.box
            sources.append(((x0 + x1) / 2, (y0 + y1) / 2, top, LAMP_GLOW, 0.7))
    return sources


def _corner_shade(points: np.ndarray, normals: np.ndarray, house: House, room: int) -> np.ndarray:
    low, high = np.array(house.rooms[room].box(house.height), np.float32).reshape(2, 3, 1)
    gaps = np.abs(np.minimum(points - low, high - points))
    nearness = (1 - np.abs(normals)) / (1 + 12 * gaps * gaps)
    return (1 - 0.15 * nearness).prod(axis=0)


def _contact_shade(points: np.ndarray, house: House, room: int) -> np.ndarray:
    pieces = [piece for piece in house.furniture if piece.room == room]
    boxes = np.array([piece.box for piece in pieces], np.float32).reshape(-1, 2, 3, 1)
    gaps = np.maximum(np.maximum(boxes[:, 0] - points, points - boxes[:, 1]), 0)
    nearness = 1 / (1 + 14 * (gaps * gaps).sum(axis=1))
    bulk = np.minimum(1, 2 * (boxes[:, 1, :2] - boxes[:, 0, :2]).mean(axis=1))
    density = np.array([0.2 if piece.name in SEE_THROUGH else 0.42 for piece in pieces], np.float32)
    return np.maximum(0.5, (1 - density[:, None] * bulk * nearness * nearness).prod(axis=0))
