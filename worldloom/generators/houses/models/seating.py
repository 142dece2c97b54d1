"""Seats, beds and tables."""

from worldloom.generators.houses.models.parts import (
    BLACK,
    LINEN,
    STEEL,
    TIMBER,
    Model,
    Part,
    Parts,
    around,
    centred,
    cloth,
    legs,
    shaded,
    split,
    width_of,
    wooden,
)
from worldloom.generators.houses.spec import Furniture


def sofa(piece: Furniture) -> Parts:
    """Also an armchair, which is a sofa with one seat."""
    cover, width = cloth(piece.rgb), width_of(piece)
    frame, arm = shaded(cover, 0.82), (0.13 + 0.03 * (piece.variant % 3)) / width
    inner = (arm, 1 - arm)
    yield from legs(piece, TIMBER, 0.12, inset=0.06)
    yield Part("block", frame, inner, (0.03, 0.95), (0.1, 0.36))
    yield Part("block", frame, inner, (0.0, 0.16), (0.36, 0.9))
    for x in ((0.0, arm * 1.1), (1 - arm * 1.1, 1.0)):
        yield Part("cushion", frame, x, (0.01, 0.98), (0.08, 0.72))
    seats = split(inner, max(1, round(width / 0.75)), gap=0.008)
    for x in seats:
        yield Part("cushion", cover, x, (0.2, 1.0), (0.34, 0.54))
        yield Part("cushion", cover, x, (0.1, 0.36), (0.5, 1.0))
    if len(seats) > 1:
        for middle in (arm + 0.1, 0.9 - arm)[: 1 + piece.variant % 2]:
            pillow = cloth(piece.accent, piece.variant)
            yield Part("cushion", pillow, around(middle, 0.17), (0.34, 0.5), (0.52, 0.88))


def ottoman(piece: Furniture) -> Parts:
    yield from legs(piece, TIMBER, 0.2, inset=0.14)
    yield Part("cushion", cloth(piece.rgb, piece.variant), z=(0.15, 1.0))


def bench(piece: Furniture) -> Parts:
    yield from legs(piece, TIMBER, 0.66)
    yield Part("block", TIMBER, (0.02, 0.98), (0.02, 0.98), (0.66, 0.78))
    yield Part("cushion", cloth(piece.rgb, piece.variant), z=(0.76, 1.0))


def chair(piece: Furniture) -> Parts:
    wood = wooden(piece.rgb)
    yield from legs(piece, wood, 0.45, metres=0.035, inset=0.02)
    yield Part("block", wood, z=(0.45, 0.5))
    for x in ((0.02, 0.11), (0.89, 0.98)):
        yield Part("block", wood, x, (0.02, 0.1), (0.5, 1.0))
    for z in split((0.62, 1.0), 1 + piece.variant % 3, gap=0.05):
        yield Part("block", wood, (0.11, 0.89), (0.03, 0.09), z)
    if piece.variant & 4:
        yield Part("block", cloth(piece.accent), (0.08, 0.92), (0.14, 0.94), (0.5, 0.525))


def office_chair(piece: Furniture) -> Parts:
    cover = cloth(piece.rgb)
    yield Part("block", BLACK, y=around(0.5, 0.08), z=(0.0, 0.05))
    yield Part("block", BLACK, x=around(0.5, 0.08), z=(0.0, 0.055))
    yield centred("block", STEEL, 0.09, (0.04, 0.42))
    yield Part("cushion", cover, (0.06, 0.94), (0.1, 0.98), (0.4, 0.49))
    yield Part("block", BLACK, around(0.5, 0.12), (0.02, 0.12), (0.42, 0.7))
    yield Part("cushion", cover, (0.1, 0.9), (0.05, 0.2), (0.56, 1.0))


def stool(piece: Furniture) -> Parts:
    yield centred("cone", STEEL, 0.85, (0.0, 0.05))
    yield centred("block", STEEL, 0.12, (0.04, 0.9))
    yield Part("drum", cloth(piece.rgb), z=(0.88, 1.0))


def bed(piece: Furniture) -> Parts:
    frame = (TIMBER, shaded(TIMBER, 1.6), cloth(piece.accent))[piece.variant % 3]
    yield Part("block", frame, y=(0.0, 0.04))
    yield Part("block", frame, (0.03, 0.97), (0.04, 0.99), (0.0, 0.28))
    yield Part("block", LINEN, (0.045, 0.955), (0.04, 0.95), (0.28, 0.49))
    yield Part("cushion", cloth(piece.rgb, piece.variant), y=(0.26, 1.0), z=(0.24, 0.55))
    yield Part("cushion", LINEN, (0.01, 0.99), (0.25, 0.35), (0.36, 0.565))
    for x in split((0.07, 0.93), 2 if width_of(piece) > 1.3 else 1, gap=0.05):
        yield Part("cushion", LINEN, x, (0.05, 0.23), (0.48, 0.62))


def table(piece: Furniture) -> Parts:
    wood = wooden(piece.rgb)
    underside = 1 - 0.04 / (piece.box[5] - piece.box[2])
    yield Part("block", wood, z=(underside, 1.0))
    yield from legs(piece, BLACK if piece.variant % 3 == 0 else shaded(wood, 0.85), underside)
    if piece.name == "coffee table" and piece.variant & 4:
        yield Part("block", wood, (0.07, 0.93), (0.07, 0.93), (0.28, 0.33))


def side_table(piece: Furniture) -> Parts:
    wood = wooden(piece.rgb)
    yield centred("cone", wood, 0.6, (0.0, 0.07))
    yield centred("block", wood, 0.1, (0.05, 0.95))
    yield Part("drum", wood, z=(0.94, 1.0))


MODELS: dict[str, Model] = {
    "sofa": sofa,
    "armchair": sofa,
    "ottoman": ottoman,
    "bench": bench,
    "chair": chair,
    "office chair": office_chair,
    "stool": stool,
    "bed": bed,
    "coffee table": table,
    "dining table": table,
    "side table": side_table,
}
