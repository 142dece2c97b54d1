"""Turns a stored house into a mesh, with no random draw."""

import numpy as np

from worldloom.generators.houses.lighting import lit_shell, lit_solids
from worldloom.generators.houses.models import solids_of
from worldloom.generators.houses.shell import Shell
from worldloom.generators.houses.solids import solid_surfaces
from worldloom.generators.houses.spec import House
from worldloom.generators.houses.surfaces import TextureSet, joined
from worldloom.generators.houses.trim import trim_of_room
from worldloom.render.mesh import Mesh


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
        lit.append(lit_solids(solid_surfaces(solids, textures), house, room))
        lit.append(lit_shell(joined(list(shell.of_room(room))), house, room))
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
