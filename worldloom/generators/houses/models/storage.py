"""Cupboards, shelves and the other large wooden pieces."""

from worldloom.generators.houses.boxes import Span
from worldloom.generators.houses.models.parts import (
    BLACK,
    BRASS,
    BRICKS,
    CHINA,
    STEEL,
    TIMBER,
    Model,
    Part,
    Parts,
    around,
    legs,
    shaded,
    split,
    width_of,
    wooden,
)
from worldloom.generators.houses.spec import Finish, Furniture
from worldloom.generators.houses.surfaces import Paint

BOOK_COLOURS = ((235, 225, 200), (215, 80, 60), (70, 130, 200), (90, 150, 100))
BOOK_ROWS = [
    Paint(finish=Finish(pattern="spines", colours=BOOK_COLOURS, seed=10 * n)) for n in range(5)
]
PIANO_KEYS = Paint(finish=Finish(pattern="panels", colours=((250, 248, 240), (90, 90, 90))))


def cupboard(piece: Furniture, z: Span, rows: int = 0, x: Span = (0.0, 1.0)) -> Parts:
    """A carcass with rows of drawers, or with doors if there are no rows."""
    wood, width = wooden(piece.rgb), width_of(piece)
    handle = (STEEL, BRASS, BLACK)[piece.variant % 3]
    tall = piece.box[5] - piece.box[2]
    columns = max(1, round(width * (x[1] - x[0]) / (0.7 if rows else 0.48)))
    yield Part("block", shaded(wood, 0.72), x, (0.0, 0.92), z)
    for column, across in enumerate(split(x, columns, gap=0.02 / width)):
        for up in split(z, max(1, rows), gap=0.025 / tall):
            yield Part("block", wood, across, (0.92, 0.96), up)
            if rows:
                grip = around(sum(across) / 2, 0.14 / width), around(sum(up) / 2, 0.025 / tall)
            else:
                edge = across[0] + 0.05 / width if column % 2 else across[1] - 0.05 / width
                grip = around(edge, 0.022 / width), around(sum(up) / 2, 0.16 / tall)
            yield Part("block", handle, grip[0], (0.96, 1.0), grip[1])


def _on_legs(rows: int) -> Model:
    def model(piece: Furniture) -> Parts:
        tall = piece.box[5] - piece.box[2]
        bottom, top = 0.1 / tall, 1 - 0.03 / tall
        yield from legs(piece, shaded(wooden(piece.rgb), 0.6), bottom, inset=0.1)
        yield from cupboard(piece, (bottom, top), rows)
        yield Part("block", wooden(piece.rgb), y=(0.0, 0.98), z=(top, 1.0))

    return model


def wall_cabinet(piece: Furniture) -> Parts:
    yield from cupboard(piece, (0.0, 1.0))


def desk(piece: Furniture) -> Parts:
    wood = wooden(piece.rgb)
    yield Part("block", wood, z=(0.95, 1.0))
    yield Part("block", shaded(wood, 0.85), (0.02, 0.045), (0.02, 0.94), (0.0, 0.95))
    yield Part("block", shaded(wood, 0.7), (0.045, 0.7), (0.06, 0.09), (0.45, 0.95))
    yield from cupboard(piece, (0.0, 0.95), rows=3, x=(0.7, 0.98))


def bookshelf(piece: Furniture) -> Parts:
    wood, inner = wooden(piece.rgb), (0.035, 0.965)
    yield Part("block", wood, x=(0.0, inner[0]))
    yield Part("block", wood, x=(inner[1], 1.0))
    yield Part("block", shaded(wood, 0.5), inner, (0.0, 0.06), (0.0, 0.98))
    yield Part("block", wood, inner, z=(0.98, 1.0))
    for level, (low, high) in enumerate(split((0.0, 0.98), round(piece.box[5] / 0.37))):
        board, choice = low + 0.02, (piece.variant + 1) * (level + 3) % 7
        yield Part("block", wood, inner, (0.06, 0.98), (low, board))
        books = ((0.04, 0.6), (0.4, 0.96), (0.04, 0.96))[min(choice // 2, 2)]
        yield Part("block", BOOK_ROWS[choice % 5], books, (0.08, 0.8), (board, high - 0.025))
        if choice in (0, 2):
            x = around(0.78 if choice == 0 else 0.22, 0.2)
            yield Part("block", Paint(piece.accent), x, (0.2, 0.85), (board, (board + high) / 2))


def shelf(piece: Furniture) -> Parts:
    yield Part("block", wooden(piece.rgb), z=(0.0, 0.12))
    yield Part("block", BOOK_ROWS[piece.variant % 5], (0.05, 0.55), (0.05, 0.8), (0.12, 0.85))
    yield Part("ball", Paint(piece.accent), around(0.7, 0.15), (0.2, 0.8), (0.12, 1.0))
    yield Part("pot", CHINA, around(0.89, 0.12), (0.25, 0.75), (0.12, 0.5))


def chest(piece: Furniture) -> Parts:
    wood = wooden(piece.rgb)
    yield Part("block", shaded(wood, 0.85), (0.02, 0.98), (0.03, 0.95), (0.0, 0.76))
    yield Part("block", wood, y=(0.0, 0.98), z=(0.76, 1.0))
    for x in (0.2, 0.8):
        yield Part("block", BRASS, around(x, 0.06), (0.94, 1.0), (0.55, 0.9))


def piano(piece: Furniture) -> Parts:
    wood = wooden(piece.rgb)
    yield Part("block", wood, y=(0.0, 0.55))
    yield Part("block", wood, y=(0.55, 1.0), z=(0.5, 0.57))
    for keys in split((0.04, 0.96), 4):
        yield Part("block", PIANO_KEYS, keys, (0.7, 0.97), (0.57, 0.59))
    yield Part("block", BLACK, (0.03, 0.97), (0.55, 0.78), (0.575, 0.605))
    yield Part("block", CHINA, around(0.5, 0.26), (0.55, 0.58), (0.68, 0.9))
    for x in ((0.01, 0.06), (0.94, 0.99)):
        yield Part("block", wood, x, (0.85, 0.97), (0.0, 0.5))


def fireplace(piece: Furniture) -> Parts:
    masonry = Paint(piece.rgb, BRICKS)
    yield Part("block", shaded(STEEL, 0.6), z=(0.0, 0.05))
    for x in ((0.04, 0.25), (0.75, 0.96)):
        yield Part("block", masonry, x, (0.0, 0.8), (0.05, 0.66))
    yield Part("block", masonry, (0.04, 0.96), (0.0, 0.8), (0.66, 0.94))
    yield Part("block", BLACK, (0.25, 0.75), (0.0, 0.15), (0.05, 0.66))
    yield Part("block", TIMBER, z=(0.94, 1.0))
    yield Part("block", TIMBER, (0.32, 0.68), (0.3, 0.7), (0.05, 0.12))
    for middle, top, green in ((0.42, 0.32, 120), (0.5, 0.42, 190), (0.59, 0.28, 140)):
        flame = Paint((255, green, 40), glows=True)
        yield Part("ball", flame, around(middle, 0.1), (0.35, 0.65), (0.11, top))


MODELS: dict[str, Model] = {
    "nightstand": _on_legs(rows=2),
    "dresser": _on_legs(rows=4),
    "filing cabinet": _on_legs(rows=3),
    "tv stand": _on_legs(rows=1),
    "sideboard": _on_legs(rows=0),
    "wardrobe": _on_legs(rows=0),
    "wall cabinet": wall_cabinet,
    "desk": desk,
    "bookshelf": bookshelf,
    "shelf": shelf,
    "chest": chest,
    "piano": piano,
    "fireplace": fireplace,
}
