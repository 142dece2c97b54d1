"""Images of boards. Each symbol's tile is painted once, and a board only lays tiles out."""

import functools
import io
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw

Painter = Callable[[ImageDraw.ImageDraw], None]

CANVAS = 240  # painters draw on a square this large, which is scaled down to smooth their edges
_SMALLEST_TILE = 8


class Tiles:
    def __init__(self, layers: Mapping[str, Sequence[Painter]]) -> None:
        """`layers` has each symbol's painters, from the bottom up."""
        self._layers = layers
        self._numbers = {symbol: number for number, symbol in enumerate(layers)}
        self._sheet = functools.cache(self._paint_sheet)

    def picture(self, board: str, size: int) -> bytes:
        """A PNG file. With a palette it has a third of the bytes to compress."""
        numbers = np.array([[self._numbers[symbol] for symbol in row] for row in board.split("\n")])
        side = max(_SMALLEST_TILE, size // max(numbers.shape))
        tiles, palette = self._sheet(side)
        pixels = tiles[numbers].swapaxes(1, 2).reshape(len(numbers) * side, -1)
        image, encoded = Image.fromarray(pixels), io.BytesIO()
        image.putpalette(palette)
        image.save(encoded, "png", compress_level=3)
        return encoded.getvalue()

    def _paint_sheet(self, side: int) -> tuple[np.ndarray, list[int]]:
        sheet = Image.new("RGB", (side, side * len(self._layers)))
        for number, painters in enumerate(self._layers.values()):
            tile = Image.new("RGB", (CANVAS, CANVAS))
            for paint in painters:
                paint(ImageDraw.Draw(tile, "RGBA"))
            sheet.paste(tile.resize((side, side), Image.Resampling.BOX), (0, number * side))
        # Of Pillow's methods, this one keeps the colours of small details.
        indexed = sheet.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
        return np.asarray(indexed).reshape(-1, side, side), indexed.getpalette() or []


def player(draw: ImageDraw.ImageDraw) -> None:
    """A small blue robot, narrow enough for what it stands on to show around it."""
    blue, dark = "#2f6fe4", "#16336e"
    draw.ellipse((66, 186, 174, 214), fill=(0, 0, 0, 60))
    for left in (86, 128):
        draw.rounded_rectangle((left, 170, left + 26, 204), 9, fill=dark)
    for left in (60, 158):
        draw.rounded_rectangle((left, 128, left + 22, 172), 11, fill=dark)
    draw.rounded_rectangle((80, 118, 160, 184), 18, fill=blue, outline=dark, width=6)
    draw.line((120, 30, 120, 56), fill=dark, width=7)
    draw.ellipse((109, 20, 131, 42), fill="#ffd23f", outline=dark, width=4)
    draw.rounded_rectangle((68, 52, 172, 128), 28, fill=blue, outline=dark, width=6)
    draw.rounded_rectangle((84, 70, 156, 110), 18, fill="#eaf4ff")
    for left in (97, 127):
        draw.ellipse((left, 80, left + 16, 100), fill=dark)
