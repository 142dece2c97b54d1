"""What a warehouse looks like."""

import functools

from PIL.ImageDraw import ImageDraw

from worldloom.generators.grids.tiles import CANVAS, Tiles, player
from worldloom.generators.sokoban import rules

_WHOLE = (0, 0, CANVAS - 1, CANVAS - 1)


def _floor(draw: ImageDraw) -> None:
    draw.rectangle(_WHOLE, fill="#efe6d5", outline="#d8ccb4", width=5)


def _wall(draw: ImageDraw) -> None:
    draw.rectangle(_WHOLE, fill="#30343f")
    for course, top in enumerate(range(0, CANVAS, 60)):
        for left in range(-60 * (course % 2), CANVAS, 120):
            draw.rounded_rectangle((left + 4, top + 4, left + 115, top + 55), 6, fill="#565d6e")
            draw.rectangle((left + 9, top + 6, left + 110, top + 13), fill="#666e81")


def _target(draw: ImageDraw) -> None:
    draw.rounded_rectangle((14, 14, 225, 225), 30, fill="#f7c9c0", outline="#dd3b32", width=16)
    draw.ellipse((96, 96, 144, 144), fill="#dd3b32")


def _box(draw: ImageDraw, light: str, plain: str, dark: str) -> None:
    draw.rounded_rectangle((38, 42, 214, 218), 14, fill=(0, 0, 0, 55))
    draw.rounded_rectangle((32, 32, 207, 207), 14, fill=light, outline=dark, width=8)
    draw.rectangle((62, 62, 177, 177), fill=plain)
    for brace in ((66, 66, 173, 173), (173, 66, 66, 173)):
        draw.line(brace, fill=dark, width=30)
        draw.line(brace, fill=light, width=18)
    draw.rectangle((54, 54, 185, 185), outline=light, width=8)
    draw.rectangle((60, 60, 179, 179), outline=dark, width=6)


_loose_box = functools.partial(_box, light="#dfa257", plain="#b97a35", dark="#6f4316")
_placed_box = functools.partial(_box, light="#6fce7a", plain="#3fa251", dark="#1c5c2a")

TILES = Tiles(
    {
        rules.WALL: [_wall],
        rules.FLOOR: [_floor],
        rules.TARGET: [_floor, _target],
        rules.BOX: [_floor, _loose_box],
        rules.BOX_ON_TARGET: [_floor, _target, _placed_box],
        rules.PLAYER: [_floor, player],
        rules.PLAYER_ON_TARGET: [_floor, _target, player],
    }
)
