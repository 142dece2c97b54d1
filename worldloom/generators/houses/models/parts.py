"""The vocabulary of models: parts, paints and a few ways to repeat them.

Parts are measured in fractions of their piece's box: x across, y from back to front, z up. So a
model fits any size, and never leaves its box.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from worldloom.generators.houses.boxes import Frame, Span
from worldloom.generators.houses.palette import scaled
from worldloom.generators.houses.solids import Shape
from worldloom.generators.houses.spec import Finish, Furniture, Rgb
from worldloom.generators.houses.surfaces import WHITE, Paint

WHOLE = (0.0, 1.0)


class Part(NamedTuple):
    shape: Shape
    paint: Paint
    x: Span = WHOLE
    y: Span = WHOLE
    z: Span = WHOLE


Parts = Iterator[Part]
Model = Callable[[Furniture], Parts]


def _greyscale(pattern: str, darkest: int) -> Finish:
    """A texture that takes its colour from the paint, so that many pieces can share it."""
    return Finish(pattern=pattern, colours=(WHITE, (darkest, darkest, darkest)))


GRAIN = _greyscale("wood", 205)
FOLDS = _greyscale("folds", 170)
LEAVES = _greyscale("foliage", 150)
BRICKS = _greyscale("bricks", 180)
SPECKLE = _greyscale("terrazzo", 200)
PLAIN_CLOTH = _greyscale("weave", 215)
CLOTHS = (
    PLAIN_CLOTH,
    *(_greyscale(name, 185) for name in ("stripes", "lattice", "dots", "chequer")),
)

BLACK = Paint((34, 34, 38))
STEEL = Paint((176, 180, 186))
BRASS = Paint((196, 160, 84))
CHINA = Paint((246, 246, 244))
LINEN = Paint((244, 241, 232), PLAIN_CLOTH)
TIMBER = Paint((122, 86, 56), GRAIN)
WATER = Paint((150, 198, 216))


def wooden(rgb: Rgb) -> Paint:
    return Paint(rgb, GRAIN)


def cloth(rgb: Rgb, variant: int = 0) -> Paint:
    return Paint(rgb, CLOTHS[variant % len(CLOTHS)])


def shaded(paint: Paint, gain: float) -> Paint:
    return paint._replace(rgb=scaled(paint.rgb, gain))


def around(middle: float, size: float) -> Span:
    return middle - size / 2, middle + size / 2


def centred(shape: Shape, paint: Paint, size: float, z: Span) -> Part:
    return Part(shape, paint, around(0.5, size), around(0.5, size), z)


def split(span: Span, count: int, gap: float = 0.0) -> list[Span]:
    """Equal shares of a span, each less a gap."""
    step = (span[1] - span[0]) / count
    return [around(span[0] + step * (share + 0.5), step - gap) for share in range(count)]


def width_of(piece: Furniture) -> float:
    return Frame(piece.box, piece.facing).width


def legs(
    piece: Furniture, paint: Paint, top: float, metres: float = 0.05, inset: float = 0.05
) -> Parts:
    frame = Frame(piece.box, piece.facing)
    wide, deep, far = metres / frame.width, metres / frame.depth, 1 - inset
    for x in ((inset, inset + wide), (far - wide, far)):
        for y in ((inset, inset + deep), (far - deep, far)):
            yield Part("block", paint, x, y, (0.0, top))
