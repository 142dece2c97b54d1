"""Pieces that belong together, laid out as if against a wall at y = 0, and what each room holds."""

import math
import random
from collections.abc import Callable
from typing import NamedTuple

from worldloom.generators.houses.boxes import Box
from worldloom.generators.houses.catalogue import CATALOGUE, LONGEST, SCALED, SCALES, TALLEST

Size = tuple[float, float, float]


class Item(NamedTuple):
    name: str
    box: Box
    turns: int = 0  # anticlockwise quarter turns from facing away from the wall


Arrange = Callable[[random.Random], list[Item]]


def draw_size(rng: random.Random, name: str) -> Size:
    kind = CATALOGUE[name]
    width = rng.uniform(*kind.width)
    # Round things have equal ranges for both sides, and should stay round.
    depth = width if kind.depth == kind.width else rng.uniform(*kind.depth)
    height = rng.uniform(*kind.height)
    if name not in SCALED:
        return width, depth, height
    largest = min(SCALES[1], LONGEST / width, TALLEST / height)
    scale = math.exp(rng.uniform(math.log(SCALES[0]), math.log(largest)))
    return scale * width, scale * depth, scale * height


def _item(
    name: str, size: Size, centre: float, back: float, base: float = 0, turns: int = 0
) -> Item:
    width, depth, height = size
    if turns % 2:
        width, depth = depth, width
    box = (centre - width / 2, back, base, centre + width / 2, back + depth, base + height)
    return Item(name, box, turns)


def _centre(item: Item) -> float:
    return (item.box[0] + item.box[3]) / 2


def row(*names: str, gap: float = 0.06) -> Arrange:
    """Side by side. Pieces of one name match."""

    def arrange(rng: random.Random) -> list[Item]:
        sizes = {name: draw_size(rng, name) for name in names}
        items, left = [], 0.0
        for name in names if rng.random() < 0.5 else reversed(names):
            width = sizes[name][0]
            items.append(_item(name, sizes[name], left + width / 2, 0.0, CATALOGUE[name].lift))
            left += width + gap
        return items

    return arrange


def facing_pair(first: str, second: str, gap: float, turns: int = 2) -> Arrange:
    """One piece against the wall, and another in front of it."""

    def arrange(rng: random.Random) -> list[Item]:
        behind = _item(first, draw_size(rng, first), 0.0, 0.0)
        before = _item(second, draw_size(rng, second), 0.0, behind.box[4] + gap, turns=turns)
        return [behind, before]

    return arrange


def lounge(rng: random.Random) -> list[Item]:
    sofa, table = facing_pair("sofa", "coffee table", gap=0.4, turns=0)(rng)
    side = rng.choice((-1, 1))
    name = rng.choice(("side table", "floor lamp", "plant", "armchair"))
    size = draw_size(rng, name)
    if name == "armchair":
        centre = side * (table.box[3] + 0.35 + size[1] / 2)
        return [sofa, table, _item(name, size, centre, sofa.box[4] + 0.15, turns=side)]
    return [sofa, table, _item(name, size, side * (sofa.box[3] + 0.06 + size[0] / 2), 0.0)]


def television(rng: random.Random) -> list[Item]:
    stand = _item("tv stand", draw_size(rng, "tv stand"), 0.0, 0.0)
    return [stand, _item("television", draw_size(rng, "television"), 0.0, 0.08, stand.box[5])]


def fitted_kitchen(*units: str) -> Arrange:
    """A run of units, with a cabinet on the wall above each counter."""

    def arrange(rng: random.Random) -> list[Item]:
        items = row(*units, gap=0.002)(rng)
        _, depth, height = draw_size(rng, "wall cabinet")
        lift = CATALOGUE["wall cabinet"].lift
        return items + [
            _item(
                "wall cabinet", (unit.box[3] - unit.box[0], depth, height), _centre(unit), 0, lift
            )
            for unit in items
            if unit.name == "counter"
        ]

    return arrange


def dining_set(rng: random.Random) -> list[Item]:
    chair, size = draw_size(rng, "chair"), draw_size(rng, "dining table")
    table = _item("dining table", size, 0.0, chair[1] + 0.02)
    lamp = draw_size(rng, "pendant lamp")
    lamp_back = table.box[1] + (size[1] - lamp[1]) / 2
    items = [table, _item("pendant lamp", lamp, 0.0, lamp_back, CATALOGUE["pendant lamp"].lift)]
    seats = int(size[0] / 0.58)
    for seat in range(seats):
        centre = size[0] * ((seat + 0.5) / seats - 0.5)
        items.append(_item("chair", chair, centre, 0.0))
        items.append(_item("chair", chair, centre, table.box[4] + 0.02, turns=2))
    return items


def table_for_two(rng: random.Random) -> list[Item]:
    chair = draw_size(rng, "chair")
    table = _item("dining table", (rng.uniform(0.8, 1.1), 0.8, 0.75), 0.0, 0.0)
    offset = table.box[3] + 0.02 + chair[1] / 2
    return [table, *(_item("chair", chair, side * offset, 0.18, turns=side) for side in (-1, 1))]


def island(rng: random.Random) -> list[Item]:
    counter = _item("kitchen island", draw_size(rng, "kitchen island"), 0.0, 0.0)
    stool = draw_size(rng, "stool")
    return [counter, *(_item("stool", stool, x, counter.box[4] + 0.05) for x in (-0.32, 0.32))]


def sitting_circle(rng: random.Random) -> list[Item]:
    chair, size = draw_size(rng, "armchair"), draw_size(rng, "side table")
    table = _item("side table", size, 0.0, (chair[0] - size[1]) / 2)
    offset = table.box[3] + 0.25 + chair[1] / 2
    return [table, *(_item("armchair", chair, side * offset, 0.0, turns=side) for side in (-1, 1))]


def _each(*names: str) -> tuple[Arrange, ...]:
    return tuple(row(name) for name in names)


class Programme(NamedTuple):
    """What goes into a kind of room."""

    essentials: tuple[tuple[Arrange, ...], ...]  # of each tuple, the first that fits
    centrepieces: tuple[Arrange, ...]  # free-standing; again the first that fits
    extras: tuple[Arrange, ...]  # in any order, as space allows


workplace = facing_pair("desk", "office chair", gap=0.03)
piano = facing_pair("piano", "stool", gap=0.12)
reading_corner = row("armchair", "floor lamp")

PROGRAMMES: dict[str, Programme] = {
    "living room": Programme(
        essentials=((lounge, *_each("sofa", "armchair")), (television,)),
        centrepieces=(sitting_circle,),
        extras=(
            piano,
            reading_corner,
            *_each("bookshelf", "fireplace", "sideboard", "plant", "plant", "armchair", "sofa"),
            *_each("ottoman", "shelf", "floor lamp"),
        ),
    ),
    "bedroom": Programme(
        essentials=(
            (row("nightstand", "bed", "nightstand"), row("bed", "nightstand"), row("bed")),
            (row("wardrobe"),),
        ),
        centrepieces=(sitting_circle,),
        extras=(
            workplace,
            reading_corner,
            television,
            *_each("dresser", "bookshelf", "chest", "plant", "bench", "ottoman", "shelf"),
        ),
    ),
    "kitchen": Programme(
        essentials=(
            (
                fitted_kitchen("counter", "sink", "counter", "stove", "counter"),
                fitted_kitchen("sink", "counter", "stove", "counter"),
                fitted_kitchen("sink", "counter", "stove"),
                row("stove"),
            ),
            (fitted_kitchen("fridge", "counter"), row("fridge")),
        ),
        centrepieces=(dining_set, island),
        extras=(
            table_for_two,
            fitted_kitchen("counter", "counter"),
            *_each("bin", "washing machine", "sideboard", "plant", "shelf", "stool"),
        ),
    ),
    "dining room": Programme(
        essentials=(),
        centrepieces=(dining_set, dining_set, table_for_two),
        extras=(
            piano,
            *_each("sideboard", "dresser", "bookshelf", "fireplace", "plant", "plant", "bench"),
            *_each("floor lamp", "shelf", "side table"),
        ),
    ),
    "study": Programme(
        essentials=((workplace, row("desk")), (row("bookshelf", "bookshelf"), row("bookshelf"))),
        centrepieces=(sitting_circle, table_for_two),
        extras=(
            workplace,
            reading_corner,
            piano,
            *_each("filing cabinet", "bookshelf", "sofa", "plant", "bin", "chest", "shelf"),
        ),
    ),
    "bathroom": Programme(
        essentials=((row("toilet"),), (row("bathtub"),), (row("washbasin"),)),
        centrepieces=(),
        extras=_each("washing machine", "towel rail", "bin", "plant", "shelf", "stool", "dresser"),
    ),
}
