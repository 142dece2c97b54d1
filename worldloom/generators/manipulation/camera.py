"""Images of a simulation through our own renderer, so that MuJoCo needs no OpenGL."""

import functools
from collections.abc import Iterator, Sequence
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from worldloom.generators.houses.surfaces import grid_triangles
from worldloom.generators.manipulation.actions import WORKSPACE
from worldloom.generators.manipulation.mjcf import Rgb
from worldloom.generators.manipulation.simulation import Simulation
from worldloom.generators.manipulation.spec import Location
from worldloom.generators.views.camera import ImageSettings, Side
from worldloom.render.backends import Renderer
from worldloom.render.camera import pose_matrix
from worldloom.render.images import as_image, encode_image
from worldloom.render.mesh import NO_TEXTURE, Mesh
from worldloom.render.rasteriser import View

GRID = 100  # millimetres between the lines on the table
FRONT = (0.6, 0.0, 0.84, -136.0, 0.0, 90.0)  # the pose that faces the arm across the table

_LIGHT = np.array([0.48, -0.36, 0.8])
_WALL = (168, 180, 196)
# What lies flat on the table is stacked in this order, a fraction of a millimetre apart.
_TOP, _SHADOWS, _LINES, _TARGETS = (0.0003 * layer for layer in range(4))
_FEWEST_PIXELS = 6  # of a body, for it to count as seen
_SIDES = 20


class TableImage(ImageSettings):
    size: Side = 256
    """The side of the square images, in pixels."""
    field_of_view: Annotated[float, Field(ge=10, le=150)] = 44.0
    """In degrees. The default just takes in the workspace."""


class Square(NamedTuple):
    """Painted on the table in a pale shade of `rgb`. In millimetres."""

    centre: Location
    size: int
    rgb: Rgb


class Piece(NamedTuple):
    vertices: np.ndarray
    colours: np.ndarray
    triangles: np.ndarray
    body: int = 0  # MuJoCo's id; 0 is the world


class Camera:
    """It keeps no state between images, so threads may share one."""

    def __init__(
        self,
        table_top: Rgb,
        image: TableImage,
        pose: tuple[float, ...] = FRONT,
        squares: Sequence[Square] = (),
    ) -> None:
        self._image = image
        self.pose = pose_matrix(pose)
        self._shadow = 0.8 * np.array(table_top)
        self._backdrop = list(_backdrop(table_top, squares))

    def render(self, solids: Sequence[Piece]) -> bytes:
        # Rendered at twice the size and halved, since thin lines and small cubes need smooth edges.
        intrinsics = self._image.intrinsics(2 * self._image.size)
        [view] = self._renderer(solids).pictures([self.pose], intrinsics)
        halved = np.asarray(as_image(view.pixels).reduce(2))
        return encode_image(halved, self._image.format, self._image.quality)

    def bodies_seen(self, simulation: Simulation) -> set[str]:
        view = self.view(solids_in(simulation), self._image.size)
        pixels = np.bincount(view.objects.clip(0).ravel())
        return {simulation.model.body(i).name for i in np.flatnonzero(pixels >= _FEWEST_PIXELS)}

    def view(self, solids: Sequence[Piece], size: int) -> View:
        return self._renderer(solids).view(self.pose, self._image.intrinsics(size))

    def _renderer(self, solids: Sequence[Piece]) -> Renderer:
        return Renderer(_mesh([*self._backdrop, *solids, *map(self._shadow_of, solids)]))

    def _shadow_of(self, solid: Piece) -> Piece:
        """Straight below it, which shows where on the table a raised thing is."""
        flat = solid.vertices * (1, 1, 0) + (0, 0, _SHADOWS)
        return Piece(flat, np.broadcast_to(self._shadow, flat.shape), solid.triangles)


def solids_in(simulation: Simulation) -> list[Piece]:
    """The visible geometry now. It can be rendered after the simulation has moved on."""
    model, data, kinds = simulation.model, simulation.data, simulation.mujoco.mjtGeom
    # MuJoCo gives a radius once; the lists say which of its sizes stretches each axis.
    known = {
        int(kinds.mjGEOM_BOX): (_box(), [0, 1, 2]),
        int(kinds.mjGEOM_CYLINDER): (_cylinder(), [0, 0, 1]),
        int(kinds.mjGEOM_SPHERE): (_sphere(), [0, 0, 0]),
    }
    solids = []
    for geom in np.flatnonzero(model.geom_type != int(kinds.mjGEOM_PLANE)):
        shape, axes = known[model.geom_type[geom]]
        rotation = data.geom_xmat[geom].reshape(3, 3)
        vertices = (shape.vertices * model.geom_size[geom, axes]) @ rotation.T
        light = 0.68 + 0.38 * (shape.normals @ rotation.T @ _LIGHT)
        colours = light[:, None] * 255 * model.geom_rgba[geom, :3]
        body = model.geom_bodyid[geom]
        solids.append(Piece(vertices + data.geom_xpos[geom], colours, shape.triangles, body))
    return solids


def _backdrop(table_top: Rgb, squares: Sequence[Square]) -> Iterator[Piece]:
    top = np.array(table_top)
    yield _patch((-700, 1000), (-1500, 1500), _TOP, top)
    wall = np.array([(-0.7, y, z) for z in (0, 1.5) for y in (-1.5, 1.5)])
    yield Piece(wall, np.tile(_WALL, (4, 1)), np.array([(0, 1, 3), (0, 3, 2)]))
    xs, ys, _ = WORKSPACE
    for x in range(xs[0], xs[1] + 1, GRID):
        yield _patch((x - 1.2, x + 1.2), ys, _LINES, top * (0.7 if x else 0.3))
    for y in range(ys[0], ys[1] + 1, GRID):
        yield _patch(xs, (y - 1.2, y + 1.2), _LINES, top * (0.7 if y else 0.3))
    for (x, y), size, rgb in squares:
        half, pale = size / 2, 0.55 * np.array(rgb) + 0.45 * 255
        yield _patch((x - half, x + half), (y - half, y + half), _TARGETS, pale)


def _patch(xs: tuple[float, float], ys: tuple[float, float], z: float, rgb: np.ndarray) -> Piece:
    """A level rectangle, with its extent in millimetres."""
    corners = np.array([(x / 1000, y / 1000, z) for y in ys for x in xs])
    return Piece(corners, np.tile(rgb, (4, 1)), np.array([(0, 1, 3), (0, 3, 2)]))


def _mesh(pieces: list[Piece]) -> Mesh:
    vertices, colours, triangles, bodies = zip(*pieces, strict=True)
    starts = np.cumsum([0, *map(len, vertices)])
    counts = list(map(len, triangles))
    return Mesh(
        vertices=np.concatenate(vertices).astype(np.float32),
        triangles=(np.concatenate(triangles) + np.repeat(starts[:-1], counts)[:, None]).astype(
            np.int32
        ),
        colours=np.concatenate(colours).clip(0, 255).astype(np.uint8),
        uvs=np.zeros((starts[-1], 2), np.float32),
        texture_ids=np.full(sum(counts), NO_TEXTURE, np.int32),
        object_ids=np.repeat(bodies, counts).astype(np.int32),
    )


class _Shape(NamedTuple):
    """A MuJoCo solid that fills the cube from -1 to 1, wound anticlockwise from outside."""

    vertices: np.ndarray
    normals: np.ndarray
    triangles: np.ndarray


@functools.cache
def _box() -> _Shape:
    faces = []
    for normal, up in zip(np.eye(3), np.roll(np.eye(3), 1, axis=0), strict=True):
        for out in (normal, -normal):
            right = np.cross(up, out)
            corners = [out + across * right + rise * up for rise in (-1, 1) for across in (-1, 1)]
            faces.append(np.array(corners))
    triangles = [grid_triangles(2, 2).reshape(-1, 3) + 4 * face for face in range(6)]
    normals = np.repeat([face.mean(axis=0) for face in faces], 4, axis=0)
    return _Shape(np.concatenate(faces), normals, np.concatenate(triangles))


@functools.cache
def _cylinder() -> _Shape:
    """Each rim is there twice, with the normal of the cap and with that of the side."""
    profile = [(0, -1), (1, -1), (1, -1), (1, 1), (1, 1), (0, 1)]
    return _turned(np.array(profile), np.repeat([(0, -1), (1, 0), (0, 1)], 2, axis=0))


@functools.cache
def _sphere() -> _Shape:
    latitudes = np.linspace(-np.pi / 2, np.pi / 2, _SIDES // 2 + 1)
    profile = np.stack([np.cos(latitudes), np.sin(latitudes)], axis=1)
    return _turned(profile, profile)


def _turned(profile: np.ndarray, normals: np.ndarray) -> _Shape:
    """Rows of (radius, height), from the bottom up, swept around z."""
    angles = np.linspace(0, 2 * np.pi, _SIDES + 1)

    def swept(rows: np.ndarray) -> np.ndarray:
        return np.array([(r * np.cos(a), r * np.sin(a), z) for r, z in rows for a in angles])

    triangles = grid_triangles(len(profile), len(angles)).reshape(-1, 3)
    return _Shape(swept(profile), swept(normals), triangles)
