"""What each kind of furniture looks like. A model is a function from a piece to its parts."""

from worldloom.generators.houses.boxes import Frame
from worldloom.generators.houses.models import appliances, ornaments, seating, storage
from worldloom.generators.houses.models.parts import Model
from worldloom.generators.houses.solids import Solid
from worldloom.generators.houses.spec import Furniture

MODELS: dict[str, Model] = seating.MODELS | storage.MODELS | appliances.MODELS | ornaments.MODELS


def solids_of(piece: Furniture, object_id: int) -> list[Solid]:
    frame = Frame(piece.box, piece.facing)
    width, depth = frame.width, frame.depth
    base, height = piece.box[2], piece.box[5] - piece.box[2]
    solids = []
    for shape, paint, (x0, x1), (y0, y1), (z0, z1) in MODELS[piece.name](piece):
        up = (base + z0 * height, base + z1 * height)
        box = frame.place((x0 * width, x1 * width), (y0 * depth, y1 * depth), up)
        solids.append(Solid(shape, box, piece.facing, paint, object_id))
    return solids
