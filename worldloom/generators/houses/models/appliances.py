"""What kitchens and bathrooms are fitted with."""

from worldloom.generators.houses.models.parts import (
    BLACK,
    CHINA,
    SPECKLE,
    STEEL,
    TIMBER,
    WATER,
    Model,
    Part,
    Parts,
    around,
    centred,
    cloth,
    shaded,
    split,
)
from worldloom.generators.houses.models.storage import cupboard
from worldloom.generators.houses.spec import Furniture
from worldloom.generators.houses.surfaces import Paint

WORKTOPS = (Paint((232, 230, 224), SPECKLE), Paint((72, 72, 78), SPECKLE), shaded(TIMBER, 1.6))
GLASS = Paint((44, 54, 66))


def counter(piece: Furniture, top: float = 1.0) -> Parts:
    yield Part("block", BLACK, (0.01, 0.99), (0.02, 0.84), (0.0, 0.1 * top))
    yield from cupboard(piece, (0.1 * top, 0.95 * top))
    yield Part("block", WORKTOPS[piece.variant // 3 % 3], z=(0.95 * top, top))


def _tap(base: float, x: float = 0.5) -> Parts:
    yield Part("block", STEEL, around(x, 0.035), (0.05, 0.1), (base, 0.975))
    yield Part("block", STEEL, around(x, 0.035), (0.05, 0.36), (0.975, 1.0))


def sink(piece: Furniture) -> Parts:
    yield from counter(piece, top=0.8)
    yield Part("block", STEEL, (0.12, 0.88), (0.16, 0.88), (0.8, 0.808))
    yield Part("block", shaded(STEEL, 0.55), (0.17, 0.83), (0.22, 0.82), (0.808, 0.812))
    yield from _tap(0.8)


def stove(piece: Furniture) -> Parts:
    body = Paint(piece.rgb)
    yield Part("block", body, y=(0.0, 0.94), z=(0.0, 0.89))
    yield Part("block", body, y=(0.0, 0.08), z=(0.89, 1.0))
    yield Part("block", GLASS, (0.12, 0.88), (0.94, 0.955), (0.2, 0.6))
    yield Part("block", STEEL, (0.1, 0.9), (0.94, 1.0), (0.65, 0.675))
    for x in split((0.1, 0.9), 4, gap=0.13):
        yield Part("block", BLACK, x, (0.94, 0.98), (0.77, 0.82))
    for x in split((0.05, 0.95), 2, gap=0.14):
        for y in split((0.1, 0.92), 2, gap=0.1):
            yield Part("drum", BLACK, x, y, (0.89, 0.905))


def fridge(piece: Furniture) -> Parts:
    body, divide = Paint(piece.rgb), (0.36, 0.7)[piece.variant % 2]
    yield Part("block", shaded(body, 0.75), y=(0.0, 0.86))
    for z in ((0.03, divide - 0.006), (divide + 0.006, 1.0)):
        yield Part("block", body, y=(0.86, 0.95), z=z)
    for z in ((divide - 0.2, divide - 0.04), (divide + 0.04, divide + 0.2)):
        yield Part("block", shaded(STEEL, 0.7), (0.08, 0.12), (0.95, 1.0), z)
    yield Part("block", Paint(piece.accent), (0.5, 0.72), (0.95, 0.957), (0.78, 0.89))


def washing_machine(piece: Furniture) -> Parts:
    yield Part("block", Paint(piece.rgb), y=(0.0, 0.94))
    yield Part("disc", STEEL, around(0.5, 0.72), (0.93, 0.98), around(0.44, 0.51))
    yield Part("disc", GLASS, around(0.5, 0.55), (0.95, 1.0), around(0.44, 0.39))
    yield Part("block", GLASS, (0.5, 0.92), (0.94, 0.95), (0.85, 0.94))


def microwave(piece: Furniture) -> Parts:
    yield Part("block", Paint(piece.rgb), y=(0.0, 0.96))
    yield Part("block", GLASS, (0.3, 0.94), (0.96, 1.0), (0.14, 0.86))
    yield Part("block", STEEL, (0.08, 0.2), (0.96, 1.0), (0.2, 0.8))


def kettle(piece: Furniture) -> Parts:
    yield Part("cone", Paint(piece.rgb), x=(0.0, 0.78), z=(0.0, 0.9))
    yield Part("block", BLACK, around(0.39, 0.12), around(0.5, 0.16), (0.9, 1.0))
    yield Part("block", BLACK, (0.6, 1.0), around(0.5, 0.14), (0.68, 0.78))
    yield Part("block", BLACK, (0.9, 1.0), around(0.5, 0.14), (0.2, 0.68))


def bathtub(piece: Furniture) -> Parts:
    enamel, rim = Paint(piece.rgb), (0.0, 0.78)
    for y in ((0.0, 0.13), (0.89, 1.0)):
        yield Part("block", enamel, y=y, z=rim)
    for x in ((0.0, 0.06), (0.94, 1.0)):
        yield Part("block", enamel, x, (0.13, 0.89), rim)
    yield Part("block", WATER, (0.06, 0.94), (0.13, 0.89), (0.0, 0.58))
    yield from _tap(rim[1], x=0.25)


def toilet(piece: Furniture) -> Parts:
    china = Paint(piece.rgb)
    yield Part("cushion", china, y=(0.0, 0.3), z=(0.45, 0.98))
    yield Part("block", china, (0.25, 0.75), (0.05, 0.5), (0.0, 0.47))
    yield Part("pot", china, (0.04, 0.96), (0.24, 0.98), (0.0, 0.5))
    yield Part("drum", shaded(china, 0.92), y=(0.26, 1.0), z=(0.5, 0.55))
    yield Part("block", STEEL, around(0.5, 0.16), (0.11, 0.19), (0.97, 1.0))


def washbasin(piece: Furniture) -> Parts:
    yield from cupboard(piece, (0.0, 0.72))
    yield Part("block", CHINA, z=(0.72, 0.76))
    yield Part("pot", CHINA, (0.15, 0.85), (0.16, 0.94), (0.76, 0.86))
    yield Part("drum", WATER, (0.2, 0.8), (0.22, 0.88), (0.85, 0.864))
    yield from _tap(0.76)


def towel_rail(piece: Furniture) -> Parts:
    yield Part("block", STEEL, y=(0.0, 0.7), z=(0.94, 0.98))
    yield Part("block", cloth(piece.rgb, piece.variant), (0.08, 0.6), (0.3, 1.0))
    yield Part("block", cloth(piece.accent), (0.65, 0.92), (0.3, 1.0), (0.4, 1.0))


def waste_bin(piece: Furniture) -> Parts:
    yield Part("pot", Paint(piece.rgb), z=(0.0, 0.99))
    yield centred("drum", BLACK, 0.85, (0.97, 1.0))


MODELS: dict[str, Model] = {
    "counter": counter,
    "kitchen island": counter,
    "sink": sink,
    "stove": stove,
    "fridge": fridge,
    "washing machine": washing_machine,
    "microwave": microwave,
    "kettle": kettle,
    "bathtub": bathtub,
    "toilet": toilet,
    "washbasin": washbasin,
    "towel rail": towel_rail,
    "bin": waste_bin,
}
