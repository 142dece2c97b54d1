"""The few closed shapes that furniture and trim are made of, stretched to fill boxes."""

import math
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from worldloom.generators.houses.boxes import FACINGS, Box, Facing, Span
from worldloom.generators.houses.surfaces import (
    SHELL,
    Paint,
    Surfaces,
    TextureSet,
    grid_triangles,
    joined,
)

Shape = Literal["block", "cushion", "drum", "cone", "pot", "ball", "disc"]


class Solid(NamedTuple):
    shape: Shape
    box: Box
    facing: Facing
    paint: Paint
    object_id: int = SHELL


class Template(NamedTuple):
    """A shape that faces +Y and fills the cube from -1 to 1."""

    vertices: np.ndarray
    normals: np.ndarray
    uvs: np.ndarray
    triangles: np.ndarray


def solid_surfaces(solids: Sequence[Solid], textures: TextureSet) -> Surfaces:
    by_shape: dict[Shape, list[Solid]] = {}
    for solid in solids:
        by_shape.setdefault(solid.shape, []).append(solid)
    return joined([_copies(shape, alike, textures) for shape, alike in by_shape.items()])


def _copies(shape: Shape, solids: list[Solid], textures: TextureSet) -> Surfaces:
    template = _template(shape)
    _, boxes, facings, paints, object_ids = zip(*solids, strict=True)
    corners = np.array(boxes).reshape(-1, 2, 1, 3)
    middles, halves = (corners[:, 1] + corners[:, 0]) / 2, (corners[:, 1] - corners[:, 0]) / 2
    turns = [FACINGS.index(facing) for facing in facings]
    normals = _quarter_turns(template.normals)[turns] / halves
    normals /= np.sqrt((normals * normals).sum(axis=2, keepdims=True))
    vertex_count, triangle_count = len(template.vertices), len(template.triangles)
    starts = np.arange(len(solids))[:, None, None] * vertex_count
    return Surfaces(
        vertices=(middles + halves * _quarter_turns(template.vertices)[turns]).reshape(-1, 3),
        normals=normals.reshape(-1, 3),
        colours=np.repeat([paint.rgb for paint in paints], vertex_count, axis=0),
        glows=np.repeat([paint.glows for paint in paints], vertex_count),
        uvs=np.tile(template.uvs, (len(solids), 1)),
        triangles=(starts + template.triangles).reshape(-1, 3),
        texture_ids=np.repeat([textures.id_of(paint.finish) for paint in paints], triangle_count),
        object_ids=np.repeat(object_ids, triangle_count),
    )


def _quarter_turns(points: np.ndarray) -> np.ndarray:
    """The points as they lie for each of `FACINGS`."""
    x, y, z = points.T
    return np.array([(x, y, z), (-y, x, z), (-x, -y, z), (y, -x, z)]).transpose(0, 2, 1)


@cache
def _template(shape: Shape) -> Template:
    match shape:
        case "block":
            return _block()
        case "cushion":
            return _cushion()
        case "drum":
            return _lathe([(1, -1), (1, 1)], sides=12)
        case "cone":
            return _lathe([(1, -1), (0.55, 1)], sides=12)
        case "pot":
            return _lathe([(0.65, -1), (1, 1)], sides=12)
        case "ball":
            return _lathe([(0.4, -1), (1, -0.38), (1, 0.38), (0.4, 1)], sides=8)
        case "disc":
            vertices, normals, uvs, triangles = _template("drum")
            tipped, sign = [0, 2, 1], np.array([1, 1, -1])
            return Template(vertices[:, tipped] * sign, normals[:, tipped] * sign, uvs, triangles)


def _block() -> Template:
    """Each face shows the whole texture, upright and unmirrored from outside."""
    x, y, z = np.eye(3)
    uvs = np.array([(0, 1), (1, 1), (0, 0), (1, 0)])
    faces = []
    for normal, up in ((x, z), (-x, z), (y, z), (-y, z), (z, -y), (-z, y)):
        right = np.cross(up, normal)
        vertices = normal + (2 * uvs[:, :1] - 1) * right + (1 - 2 * uvs[:, 1:]) * up
        faces.append(Template(vertices, np.tile(normal, (4, 1)), uvs, grid_triangles(2, 2)))
    return _merged(faces)


def _cushion() -> Template:
    """A block with its edges taken off and its shading smoothed."""
    outline = [(1, 0.86), (0.86, 1), (-0.86, 1), (-1, 0.86)]
    outline += [(-x, -y) for x, y in outline]
    return _swept([(0.9, -1), (1, -0.6), (1, 0.6), (0.9, 1)], outline)


def _lathe(profile: list[Span], sides: int) -> Template:
    angles = [2 * math.pi * side / sides for side in range(sides)]
    # Rounded, since the last digit of a sine differs between platforms.
    return _swept(profile, [(round(math.cos(a), 6), round(math.sin(a), 6)) for a in angles])


def _swept(profile: list[Span], outline: list[Span]) -> Template:
    """An anticlockwise outline, scaled to each (radius, height) from the bottom up, and capped."""
    ring = np.array([*outline, outline[0]])
    radii, heights = np.array(profile, float).T
    vertices = np.array([(x * r, y * r, z) for r, z in profile for x, y in ring])
    slopes = -np.gradient(radii, heights)
    normals = np.array([(x, y, slope) for slope in slopes for x, y in ring])
    uvs = np.array([(u, (1 - z) / 2) for z in heights for u in np.linspace(0, 1, len(ring))])
    side = Template(vertices, normals, uvs, grid_triangles(len(profile), len(ring)))

    sides = len(outline)
    fan = np.array([(0, *pair) for pair in pairwise(range(1, sides))])
    cap_uvs, up = (ring[:sides] + 1) / 2, np.tile([0.0, 0.0, 1.0], (sides, 1))
    bottom = Template(vertices[:sides], -up, cap_uvs, fan[:, ::-1])
    top = Template(vertices[-sides - 1 : -1], up, cap_uvs, fan)
    return _merged([side, bottom, top])


def _merged(pieces: list[Template]) -> Template:
    start, shifted = 0, []
    for piece in pieces:
        shifted.append(piece._replace(triangles=piece.triangles.reshape(-1, 3) + start))
        start += len(piece.vertices)
    return Template(*(np.concatenate(column) for column in zip(*shifted, strict=True)))
