"""Generated icons: a few bold shapes, often on a badge and often symmetric."""

import math
import random

PALETTE = {
    "black": (33, 37, 41),
    "red": (220, 53, 69),
    "orange": (253, 126, 20),
    "yellow": (255, 193, 7),
    "green": (40, 167, 69),
    "teal": (23, 162, 184),
    "blue": (30, 100, 230),
    "violet": (126, 66, 193),
    "pink": (240, 120, 175),
}
CANVAS = 64


def draw_icon(rng: random.Random, shapes: int) -> str:
    colours = ["#{:02x}{:02x}{:02x}".format(*rgb) for rgb in rng.sample(list(PALETTE.values()), 5)]
    parts = []
    if shapes > 1 and rng.random() < 0.6:
        parts.append(rng.choice((_circle, _box, _polygon))(rng, 32, 32, 30, colours.pop()))
    while len(parts) < shapes:
        radius = rng.randint(6, max(9, 22 - 2 * len(parts)))
        x, y = (rng.randrange(radius + 4, CANVAS - radius - 3, 2) for _ in "xy")
        shape, colour, seed = rng.choice(_SHAPES), rng.choice(colours), rng.getrandbits(32)
        is_paired = len(parts) + 2 <= shapes and abs(x - 32) > radius and rng.random() < 0.6
        places = (x, CANVAS - x) if is_paired else (rng.choice((x, 32)),)
        parts += [shape(random.Random(seed), at, y, radius, colour) for at in places]
    return f'<svg viewBox="0 0 {CANVAS} {CANVAS}">{"".join(parts)}</svg>'


def _circle(rng: random.Random, x: int, y: int, radius: int, colour: str) -> str:
    return f'<circle cx="{x}" cy="{y}" r="{radius}" fill="{colour}"/>'


def _ring(rng: random.Random, x: int, y: int, radius: int, colour: str) -> str:
    return f'<circle cx="{x}" cy="{y}" r="{radius - 2}" {_stroke(colour)}/>'


def _box(rng: random.Random, x: int, y: int, radius: int, colour: str) -> str:
    wide, high = rng.sample((radius, rng.choice((radius, 2 * radius // 3))), 2)
    place = f'x="{x - wide}" y="{y - high}" width="{2 * wide}" height="{2 * high}"'
    return f'<rect {place} rx="{rng.choice((0, radius // 3))}" fill="{colour}"/>'


def _polygon(rng: random.Random, x: int, y: int, radius: int, colour: str) -> str:
    return _outline(x, y, [radius] * rng.choice((3, 4, 5, 6)), colour)


def _star(rng: random.Random, x: int, y: int, radius: int, colour: str) -> str:
    return _outline(x, y, [radius, radius // 2] * rng.choice((4, 5, 6)), colour)


def _mark(rng: random.Random, x: int, y: int, radius: int, colour: str) -> str:
    """A tick, a cross, an arrowhead or an arc."""
    left, right, top, bottom = x - radius, x + radius, y - radius, y + radius
    paths = (
        f"M{left} {y}L{x - radius // 3} {bottom}L{right} {top}",
        f"M{left} {y}H{right}M{x} {top}V{bottom}",
        f"M{left} {y}L{x} {top}L{right} {y}",
        f"M{left} {y}Q{x} {bottom + radius // 2} {right} {y}",
    )
    return f'<path d="{rng.choice(paths)}" {_stroke(colour)} stroke-linecap="round"/>'


def _outline(x: int, y: int, radii: list[int], colour: str) -> str:
    angles = [2 * math.pi * i / len(radii) for i in range(len(radii))]
    corners = [
        (x + r * math.sin(a), y - r * math.cos(a)) for r, a in zip(radii, angles, strict=True)
    ]
    points = " ".join(f"{round(a)},{round(b)}" for a, b in corners)
    return f'<polygon points="{points}" fill="{colour}"/>'


def _stroke(colour: str) -> str:
    return f'fill="none" stroke="{colour}" stroke-width="4"'


_SHAPES = (_circle, _ring, _box, _polygon, _star, _mark)
