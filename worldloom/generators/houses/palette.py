"""Colours, and the finishes of walls, floors, rugs and pictures."""

import colorsys
import random
from typing import NamedTuple

from worldloom.generators.houses.boxes import Span
from worldloom.generators.houses.spec import Finish, Rgb

NAMED_COLOURS: dict[str, Rgb] = {
    "red": (190, 48, 44),
    "orange": (228, 130, 44),
    "yellow": (232, 200, 70),
    "green": (72, 142, 76),
    "teal": (44, 142, 146),
    "blue": (58, 100, 186),
    "purple": (124, 76, 162),
    "pink": (232, 150, 178),
    "brown": (128, 84, 52),
    "beige": (214, 190, 150),
    "white": (238, 238, 234),
    "grey": (138, 140, 144),
    "black": (48, 48, 52),
}

# Each pattern, with the range of metres over which it repeats.
WALL_PATTERNS: dict[str, Span] = {
    "plaster": (1.0, 2.5),
    "stripes": (0.6, 1.6),
    "dots": (0.6, 1.4),
    "lattice": (0.7, 1.6),
    "bricks": (0.8, 1.3),
    "panels": (0.8, 1.6),
    "weave": (0.5, 1.0),
}
FLOOR_PATTERNS: dict[str, Span] = {
    "planks": (1.1, 2.0),
    "parquet": (0.9, 1.6),
    "carpet": (0.8, 1.6),
    "tiles": (1.2, 2.6),
    "chequer": (1.2, 2.2),
    "terrazzo": (0.8, 1.6),
}
PICTURES = ("landscape", "skyline", "blocks", "discs", "bands", "triangles", "flowers", "portrait")
RUG_DESIGNS = ("medallion", "medallion", "medallion", "bands", "triangles", "discs")


def draw_shade(rng: random.Random, word: str) -> Rgb:
    """A shade that is still plainly the named colour."""
    gain = rng.uniform(0.92, 1.06)
    red, green, blue = [
        min(255, int(channel * (gain + 0.04 * (rng.random() - 0.5))))
        for channel in NAMED_COLOURS[word]
    ]
    return red, green, blue


def draw_colour(rng: random.Random, hue: float, saturation: Span, value: Span) -> Rgb:
    red, green, blue = colorsys.hsv_to_rgb(hue % 1, rng.uniform(*saturation), rng.uniform(*value))
    return int(255 * red), int(255 * green), int(255 * blue)


def draw_wood(rng: random.Random, value: Span = (0.4, 0.85)) -> Rgb:
    return draw_colour(rng, rng.uniform(0.055, 0.1), (0.3, 0.6), value)


def draw_picture(
    rng: random.Random, patterns: tuple[str, ...] = PICTURES, saturation: Span = (0.35, 0.8)
) -> Finish:
    """Four colours: a pale one, two bright ones and a dark one."""
    hue = rng.random()
    colours = (
        draw_colour(rng, hue, (0.03, 0.2), (0.88, 1.0)),
        draw_colour(rng, hue + rng.uniform(-0.1, 0.1), saturation, (0.65, 0.92)),
        draw_colour(rng, hue + rng.uniform(0.25, 0.75), saturation, (0.55, 0.85)),
        draw_colour(rng, rng.random(), saturation, (0.22, 0.45)),
    )
    return Finish(pattern=rng.choice(patterns), colours=colours, seed=rng.getrandbits(16))


def draw_outdoors(rng: random.Random) -> Finish:
    """What a house's windows look out on, in the colours of haze, sky, near and far things."""
    pattern = rng.choice(("landscape", "skyline"))
    hue = rng.uniform(0.12, 0.38) if pattern == "landscape" else rng.random()
    saturation = (0.4, 0.65) if pattern == "landscape" else (0.1, 0.3)
    colours = (
        draw_colour(rng, rng.choice((0.08, 0.55, 0.55)), (0.05, 0.25), (0.97, 1.0)),
        draw_colour(rng, rng.uniform(0.55, 0.61), (0.3, 0.6), (0.92, 1.0)),
        draw_colour(rng, hue, saturation, (0.68, 0.85)),
        draw_colour(rng, hue + 0.08, saturation, (0.38, 0.55)),
    )
    return Finish(pattern=pattern, colours=colours)


class Mood(NamedTuple):
    """How strongly and how darkly a house is painted."""

    saturation: Span
    value: Span
    contrast: Span  # of a pattern against its ground

    def draw_wall(self, rng: random.Random, kind: str) -> Finish:
        if kind == "bathroom" and rng.random() < 0.6:
            return self._draw_painted(rng, "tiles", (0.7, 1.2))
        pattern = "plaster" if rng.random() < 0.35 else rng.choice(list(WALL_PATTERNS))
        return self._draw_painted(rng, pattern, WALL_PATTERNS[pattern])

    def draw_dado(self, rng: random.Random, kind: str) -> Finish:
        pattern = "tiles" if kind in ("bathroom", "kitchen") else "panels"
        return self._draw_painted(rng, pattern, (0.7, 1.2))

    def draw_ceiling(self, rng: random.Random) -> Finish:
        pattern = rng.choice(("plaster", "plaster", "plaster", "tiles", "panels"))
        ground = draw_colour(rng, rng.uniform(0.05, 0.2), (0.0, 0.08), (0.93, 1.0))
        return _draw_finish(rng, pattern, ground, scaled(ground, 0.85), (1.6, 2.6))

    def draw_floor(self, rng: random.Random, kind: str) -> Finish:
        hard = ("tiles", "chequer", "terrazzo")
        soft = ("planks", "planks", "planks", "parquet", "carpet", "carpet", "tiles")
        pattern = rng.choice({"bathroom": hard, "kitchen": (*hard, "planks")}.get(kind, soft))
        value = (self.value[0] - 0.22, self.value[1] - 0.08)
        if pattern in ("planks", "parquet"):
            ground = draw_wood(rng, value)
        else:
            ground = draw_colour(rng, _draw_hue(rng), (0.02, self.saturation[1] * 0.8), value)
        figure = scaled(ground, rng.uniform(0.45, 0.75))
        return _draw_finish(rng, pattern, ground, figure, FLOOR_PATTERNS[pattern])

    def _draw_painted(self, rng: random.Random, pattern: str, period: Span) -> Finish:
        ground = draw_colour(rng, _draw_hue(rng), self.saturation, self.value)
        contrast = rng.uniform(*self.contrast)
        figure = scaled(ground, 1 + 1.5 * contrast if max(ground) < 170 else 1 - contrast)
        return _draw_finish(rng, pattern, ground, figure, period)


PALE = Mood(saturation=(0.0, 0.12), value=(0.9, 1.0), contrast=(0.08, 0.18))
SOFT = Mood(saturation=(0.1, 0.34), value=(0.78, 0.97), contrast=(0.12, 0.26))
BOLD = Mood(saturation=(0.25, 0.55), value=(0.62, 0.92), contrast=(0.16, 0.34))


def _draw_hue(rng: random.Random) -> float:
    """Any hue, but warm ones most often, as in real homes."""
    return rng.uniform(0.04, 0.16) if rng.random() < 0.35 else rng.random()


def scaled(colour: Rgb, gain: float) -> Rgb:
    red, green, blue = [min(255, int(channel * gain)) for channel in colour]
    return red, green, blue


def _draw_finish(
    rng: random.Random, pattern: str, ground: Rgb, figure: Rgb, period: Span
) -> Finish:
    return Finish(
        pattern=pattern,
        colours=(ground, figure),
        seed=rng.getrandbits(16),
        period=round(rng.uniform(*period), 2),
    )
