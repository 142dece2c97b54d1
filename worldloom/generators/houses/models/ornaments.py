"""Plants, lamps, screens and the small things that stand on furniture."""

from worldloom.generators.houses.models.parts import (
    BLACK,
    BRASS,
    CHINA,
    LEAVES,
    TIMBER,
    Model,
    Part,
    Parts,
    around,
    centred,
    shaded,
    split,
)
from worldloom.generators.houses.spec import Finish, Furniture
from worldloom.generators.houses.surfaces import Paint

STEM = Paint((70, 125, 66))
FRUIT = (Paint((214, 58, 44)), Paint((240, 160, 40)), Paint((150, 190, 70)))


def plant(piece: Furniture) -> Parts:
    leaves = shaded(Paint(piece.rgb, LEAVES), 1.15)
    yield centred("pot", Paint(piece.accent), 0.58, (0.0, 0.26))
    yield centred("block", TIMBER, 0.06, (0.25, 0.6))
    if piece.variant % 3 == 0:
        for size, z in ((1.0, (0.36, 0.62)), (0.7, (0.6, 0.83)), (0.4, (0.81, 1.0))):
            yield centred("cone", leaves, size, z)
        return
    clumps = ((0.3, 0.42, 0.55), (0.7, 0.3, 0.66), (0.6, 0.7, 0.6), (0.44, 0.5, 0.84))
    for index, (x, y, level) in enumerate(clumps):
        tone = shaded(leaves, 0.85 + 0.1 * index)
        yield Part("ball", tone, around(x, 0.6), around(y, 0.6), around(level, 0.32))


def _shade(piece: Furniture) -> Paint:
    return shaded(Paint(piece.rgb, glows=True), 1.12)


def floor_lamp(piece: Furniture) -> Parts:
    metal = (BLACK, BRASS)[piece.variant % 2]
    yield centred("drum", metal, 0.7, (0.0, 0.02))
    yield centred("block", metal, 0.06, (0.01, 0.82))
    yield Part("cone" if piece.variant & 2 else "drum", _shade(piece), z=(0.81, 1.0))


def table_lamp(piece: Furniture) -> Parts:
    yield centred("ball", Paint(piece.accent), 0.55, (0.0, 0.45))
    yield centred("block", BRASS, 0.08, (0.4, 0.6))
    yield Part("cone", _shade(piece), z=(0.55, 1.0))


def pendant_lamp(piece: Furniture) -> Parts:
    metre = 1 / (piece.box[5] - piece.box[2])
    yield centred("ball", Paint((255, 246, 214), glows=True), 0.3, (0.0, 0.1 * metre))
    yield Part("cone", Paint(piece.rgb), z=(0.04 * metre, 0.24 * metre))
    yield centred("block", BLACK, 0.035, (0.2 * metre, 1.0))


def _screen(piece: Furniture) -> Paint:
    colours = ((225, 235, 245), (70, 130, 215), piece.accent, (30, 50, 60))
    pattern = ("landscape", "skyline", "blocks")[piece.variant % 3]
    return Paint(finish=Finish(pattern=pattern, colours=colours, seed=piece.variant), glows=True)


def television(piece: Furniture) -> Parts:
    case = Paint(piece.rgb)
    yield Part("block", case, x=around(0.5, 0.36), z=(0.0, 0.03))
    yield Part("block", case, around(0.5, 0.08), (0.25, 0.45), (0.03, 0.3))
    yield Part("block", case, y=(0.4, 0.6), z=(0.14, 1.0))
    yield Part("block", _screen(piece), (0.025, 0.975), (0.6, 0.625), (0.18, 0.965))


def laptop(piece: Furniture) -> Parts:
    case = Paint(piece.rgb)
    yield Part("block", case, z=(0.0, 0.07))
    yield Part("block", BLACK, (0.08, 0.92), (0.2, 0.66), (0.07, 0.085))
    yield Part("block", case, y=(0.0, 0.05), z=(0.07, 1.0))
    yield Part("block", _screen(piece), (0.05, 0.95), (0.05, 0.065), (0.15, 0.94))


def vase(piece: Furniture) -> Parts:
    yield centred("ball", Paint(piece.rgb), 0.8, (0.0, 0.55))
    yield centred("block", STEM, 0.1, (0.5, 0.82))
    yield Part("ball", Paint(piece.accent, LEAVES), z=(0.72, 1.0))


def books(piece: Furniture) -> Parts:
    bottom, middle, top = split((0.0, 1.0), 3)
    yield Part("block", Paint(piece.accent), z=bottom)
    yield Part("block", CHINA, (0.1, 0.96), (0.04, 0.9), middle)
    yield Part("block", Paint(piece.rgb), (0.03, 0.9), (0.1, 0.97), top)


def bowl(piece: Furniture) -> Parts:
    yield Part("pot", Paint(piece.rgb), z=(0.0, 0.6))
    for index, (x, y) in enumerate(((0.33, 0.42), (0.66, 0.55))):
        fruit = FRUIT[(piece.variant + index) % 3]
        yield Part("ball", fruit, around(x, 0.32), around(y, 0.32), (0.45, 1.0))


MODELS: dict[str, Model] = {
    "plant": plant,
    "pot plant": plant,
    "floor lamp": floor_lamp,
    "table lamp": table_lamp,
    "pendant lamp": pendant_lamp,
    "television": television,
    "monitor": television,
    "laptop": laptop,
    "vase": vase,
    "books": books,
    "bowl": bowl,
}
