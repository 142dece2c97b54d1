"""What a lake looks like."""

from PIL.ImageDraw import ImageDraw

from worldloom.generators.grids.tiles import CANVAS, Tiles, player

_SHORE = [(120, 22), (166, 40), (206, 52), (212, 104), (222, 150), (188, 184), (160, 218)]
_SHORE += [(108, 210), (58, 208), (42, 162), (18, 118), (42, 82), (62, 38)]


def _ice(draw: ImageDraw) -> None:
    draw.rectangle((0, 0, CANVAS - 1, CANVAS - 1), fill="#d9f0fa", outline="#a9d3e8", width=5)
    for glint in ((30, 78, 78, 30), (36, 102, 62, 76), (168, 210, 210, 168)):
        draw.line(glint, fill="#f4fbff", width=8)


def _hole(draw: ImageDraw) -> None:
    draw.polygon(_SHORE, fill="#0d2740", outline="#ffffff", width=9)
    for left, top in ((66, 78), (116, 112), (72, 146)):
        draw.arc((left, top, left + 62, top + 30), 20, 160, fill="#2f6389", width=7)


def _goal(draw: ImageDraw) -> None:
    draw.rounded_rectangle((14, 14, 225, 225), 30, fill="#ffe27a", outline="#e0a514", width=12)


def _flag(draw: ImageDraw) -> None:
    draw.ellipse((58, 184, 122, 206), fill="#e0a514")
    draw.polygon([(92, 40), (190, 80), (92, 122)], fill="#dd3b32")
    draw.rounded_rectangle((82, 34, 96, 198), 6, fill="#4a3524")


def _sunken_player(draw: ImageDraw) -> None:
    player(draw)
    draw.polygon([(46, 136), (204, 136), (182, 180), (156, 208), (64, 204)], fill="#0d2740")
    draw.arc((54, 108, 186, 156), 10, 170, fill="#7fb6d9", width=8)


TILES = Tiles(
    {
        "_": [_ice],
        "O": [_ice, _hole],
        "G": [_ice, _goal, _flag],
        "P": [_ice, player],
        "X": [_ice, _hole, _sunken_player],
        "√": [_ice, _goal, player],
    }
)
