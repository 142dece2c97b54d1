"""Small meshes with known pictures, and the two shared scenes."""

import functools
from dataclasses import replace

import numpy as np

from tests.needs import shared
from worldloom.render.camera import pose_matrix
from worldloom.render.mesh import NO_TEXTURE, Mesh
from worldloom.render.mesh_files import load_mesh

SCENES = ["living_room.ply", "small_house.glb"]
WHITE, RED, GREEN, BLUE = (255, 255, 255), (255, 0, 0), (0, 255, 0), (0, 0, 255)


def mesh_of(vertices, triangles, colours=WHITE, uvs=(0, 0), texture=None):
    vertices, triangles = np.array(vertices, np.float32), np.array(triangles, np.int32)
    return Mesh(
        vertices.reshape(-1, 3),
        triangles.reshape(-1, 3),
        np.broadcast_to(np.array(colours, np.uint8), (len(vertices), 3)),
        np.broadcast_to(np.array(uvs, np.float32), (len(vertices), 2)),
        np.full(len(triangles), NO_TEXTURE if texture is None else 0, np.int32),
        np.zeros(len(triangles), np.int32),
        () if texture is None else (np.array(texture, np.uint8),),
    )


def quad(corners, colours=WHITE, texture=None, repeats=1):
    """Corners go top left, bottom left, bottom right, top right, as seen from the front."""
    uvs = np.array([(0, 0), (0, 1), (1, 1), (1, 0)]) * repeats
    return mesh_of(corners, [(0, 1, 2), (0, 2, 3)], colours, uvs, texture)


def poster(depth, half=None, **paint):
    """A square that faces the identity camera, and by default just fills a 90° view."""
    h = depth if half is None else half
    return quad([(-h, -h, depth), (-h, h, depth), (h, h, depth), (h, -h, depth)], **paint)


def level(height, half=2.0, **paint):
    """A square that faces up."""
    h = half
    return quad([(-h, h, height), (-h, -h, height), (h, -h, height), (h, h, height)], **paint)


def flipped(mesh):
    return replace(mesh, triangles=mesh.triangles[:, ::-1])


def joined(*meshes):
    """One mesh, in which each of the given ones is an object."""
    triangles, texture_ids, object_ids, textures, count = [], [], [], [], 0
    for index, mesh in enumerate(meshes):
        triangles.append(mesh.triangles + count)
        texture_ids.append(np.where(mesh.texture_ids < 0, -1, mesh.texture_ids + len(textures)))
        object_ids.append(mesh.object_ids + index)
        textures += mesh.textures
        count += len(mesh.vertices)
    vertices, colours, uvs = (
        np.concatenate([getattr(mesh, name) for mesh in meshes])
        for name in ("vertices", "colours", "uvs")
    )
    triangles, texture_ids, object_ids = map(np.concatenate, (triangles, texture_ids, object_ids))
    return Mesh(vertices, triangles, colours, uvs, texture_ids, object_ids, tuple(textures))


def chequers(side):
    return np.repeat(np.indices((side, side)).sum(axis=0)[..., None] % 2 * 255, 3, axis=2)


@functools.cache
def shared_scene(name):
    folder = shared(f"data/scenes/{name}").parent
    return load_mesh(name, lambda relative: (folder / relative).read_bytes())


def poses_within(mesh, count):
    """Seeded cameras all over a scene, also inside its furniture."""
    random = np.random.default_rng(5)
    places = random.uniform(*mesh.bounds, size=(count, 3))
    angles = random.uniform((-150, -20, 0), (-70, 20, 360), size=(count, 3))
    return [pose_matrix(pose) for pose in np.hstack([places, angles])]
