import random
from collections import Counter

import numpy as np
import pytest
from scipy import ndimage

from worldloom.generators.houses import draw_house
from worldloom.generators.houses.boxes import DIRECTIONS
from worldloom.generators.houses.catalogue import CATALOGUE
from worldloom.generators.houses.palette import NAMED_COLOURS

CELL = 0.05


def overlap_matrix(first, second):
    a, b = np.reshape(first, (-1, 1, 6)), np.reshape(second, (1, -1, 6))
    shared = np.minimum(a[..., 3:], b[..., 3:]) - np.maximum(a[..., :3], b[..., :3])
    return (shared > 1e-6).all(axis=2)


def boxes(things):
    return [thing.box for thing in things]


def middle(box):
    return (np.array(box[:2]) + box[3:5]) / 2


def floor_map(house, radius):
    """Where a walker of this radius can stand, and a function from rectangles to its cells."""
    corners = np.array([room.bounds for room in house.rooms])
    origin = corners[:, :2].min(axis=0) - 1

    def cells(x0, y0, x1, y1):
        low, high = np.rint((np.array([(x0, y0), (x1, y1)]) - origin) / CELL).astype(int)
        return slice(low[0], high[0]), slice(low[1], high[1])

    floor = np.zeros(((corners[:, 2:].max(axis=0) + 1 - origin) / CELL).astype(int), bool)
    for room in house.rooms:
        floor[cells(*room.bounds)] = True
    for x0, y0, _, x1, y1, _ in boxes(house.doors):
        floor[cells(x0, y0, x1, y1)] = True
    for x0, y0, z0, x1, y1, _ in boxes(house.furniture):
        if z0 < 1.8:
            floor[cells(x0, y0, x1, y1)] = False
    return ndimage.minimum_filter(floor, size=round(2 * radius / CELL) + 1), cells


@pytest.mark.parametrize("rooms", [(1, 1), (2, 3), (4, 4), (9, 9)])
def test_the_room_count_covers_the_range_asked_for(rooms):
    counts = {len(draw_house(random.Random(seed), rooms).rooms) for seed in range(10)}
    assert counts == set(range(rooms[0], rooms[1] + 1))


@pytest.mark.parametrize("rooms", [(0, 2), (3, 2)])
def test_an_impossible_range_of_rooms_is_refused(rooms):
    with pytest.raises(ValueError, match="fewest <= most"):
        draw_house(random.Random(0), rooms)


def test_every_room_and_doorway_can_be_reached_on_foot(houses):
    for house in houses:
        walkable, cells = floor_map(house, radius=0.25)
        regions, _ = ndimage.label(walkable)
        main = regions == np.bincount(regions[walkable]).argmax()
        for room in house.rooms:
            assert main[cells(*room.bounds)].sum() > 0.7 * walkable[cells(*room.bounds)].sum()
        for x0, y0, _, x1, y1, _ in boxes(house.doors):
            assert main[cells(x0, y0, x1, y1)].any()


def test_nothing_overlaps(houses):
    for house in houses:
        rooms = [room.box(house.height) for room in house.rooms]
        things = boxes([*house.furniture, *house.art, *house.windows, *house.doors])
        things += boxes([house.front_door] if house.front_door else [])
        for group in (rooms, things, boxes(house.rugs)):
            assert overlap_matrix(group, group).sum() == len(group)


def test_furniture_art_and_rugs_lie_within_their_rooms(houses):
    for house in houses:
        for thing in (*house.furniture, *house.art, *house.rugs):
            room = np.array(house.rooms[thing.room].box(house.height))
            assert (room[:3] <= thing.box[:3]).all() and (room[3:] >= thing.box[3:]).all()


def test_nothing_floats(houses):
    for house in houses:
        for piece in house.furniture:
            x0, y0, z0, x1, y1, z1 = piece.box
            held_up = any(
                top == z0 and a0 <= x0 and b0 <= y0 and x1 <= a1 and y1 <= b1
                for a0, b0, _, a1, b1, top in boxes(house.furniture)
            )
            to_wall = np.abs(np.subtract(house.rooms[piece.room].bounds, (x0, y0, x1, y1))).min()
            on_wall = to_wall < 0.06 and piece.name in ("shelf", "wall cabinet", "towel rail")
            assert z0 == 0 or z1 == house.height or held_up or on_wall, piece


def test_large_pieces_have_their_backs_to_a_wall(houses):
    for house in houses:
        for piece in house.furniture:
            if piece.name in ("sofa", "bed", "wardrobe", "bookshelf", "fridge", "toilet", "piano"):
                x0, y0, x1, y1 = house.rooms[piece.room].bounds
                a0, b0, _, a1, b1, _ = piece.box
                behind = {"north": b0 - y0, "south": y1 - b1, "east": a0 - x0, "west": x1 - a1}
                assert behind[piece.facing] < 0.06


def test_chairs_face_a_table(houses):
    for house in houses:
        tables = [piece.box for piece in house.furniture if piece.name in ("dining table", "desk")]
        for piece in house.furniture:
            if piece.name in ("chair", "office chair"):
                x, y = middle(piece.box) + 0.5 * np.array(DIRECTIONS[piece.facing])
                assert any(x0 < x < x1 and y0 < y < y1 for x0, y0, _, x1, y1, _ in tables)


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("bedroom", "bed"),
        ("living room", "sofa"),
        ("kitchen", "stove"),
        ("dining room", "dining table"),
        ("study", "desk"),
        ("bathroom", "toilet"),
    ],
)
def test_rooms_nearly_always_hold_what_they_are_for(houses, kind, name):
    holds = [
        any(piece.name == name and piece.room == index for piece in house.furniture)
        for house in houses
        for index, room in enumerate(house.rooms)
        if room.kind == kind
    ]
    assert np.mean(holds) > 0.9


def test_windows_never_look_into_another_room(houses):
    for house in houses:
        for window in house.windows:
            x, y = middle(window.box) - 0.5 * np.array(DIRECTIONS[window.facing])
            bounds = [room.bounds for room in house.rooms]
            assert not any(x0 < x < x1 and y0 < y < y1 for x0, y0, x1, y1 in bounds)


def test_a_colour_word_is_the_nearest_name_for_the_shade(houses):
    words, shades = list(NAMED_COLOURS), np.array(list(NAMED_COLOURS.values()))
    for house in houses[:40]:
        for piece in house.furniture:
            assert words[np.linalg.norm(shades - piece.rgb, axis=1).argmin()] == piece.colour


def test_houses_vary(houses):
    rooms = [room for house in houses for room in house.rooms]
    areas = np.array([(x1 - x0) * (y1 - y0) for x0, y0, x1, y1 in (room.bounds for room in rooms)])
    is_pale = np.array([min(room.wall.colours[0]) > 200 for room in rooms])
    assert areas.min() < 9 and areas.max() > 55
    assert 0.25 < is_pale.mean() < 0.65
    assert (is_pale & (areas > 30)).mean() > 0.05
    assert len({room.wall for room in rooms}) == len(rooms)
    assert all(house.windows and house.art for house in houses)
    counts = Counter(piece.name for house in houses for piece in house.furniture)
    assert set(counts) == set(CATALOGUE)


def test_is_free_agrees_with_an_eroded_floor_map(houses):
    """At knee height, so furniture that is fixed higher up is taken out of the map."""
    rng, verdicts = random.Random(0), Counter()
    for whole in houses[:15]:
        low = tuple(piece for piece in whole.furniture if piece.box[2] == 0)
        house = whole.model_copy(update={"furniture": low})
        (surely, cells), (perhaps, _) = floor_map(house, 0.3), floor_map(house, 0.1)
        areas = [room.box(1) for room in house.rooms] + boxes(house.doors)
        for x0, y0, _, x1, y1, _ in areas * 40:
            x, y = rng.uniform(x0 - 0.3, x1 + 0.3), rng.uniform(y0 - 0.3, y1 + 0.3)
            cell = tuple(axis.start for axis in cells(x, y, x, y))
            free = house.is_free(x, y, 0.21, margin=0.2)
            assert surely[cell] <= free <= perhaps[cell]
            verdicts[free] += 1
    assert min(verdicts[True], verdicts[False]) > 500


def test_is_free_minds_heights():
    house = draw_house(random.Random(1), rooms=(2, 2))
    door = house.doors[0]
    x, y = middle(door.box)
    assert house.is_free(x, y, 1.5, margin=0.3)
    assert not house.is_free(x, y, door.box[5] - 0.2, margin=0.3)
    assert not house.is_free(x, y, 0.2, margin=0.3)
    seat = next(piece for piece in house.furniture if piece.name in ("sofa", "bed", "chair"))
    assert not house.is_free(*middle(seat.box), seat.box[5] + 0.05, margin=0.1)
    assert house.is_free(*middle(seat.box), seat.box[5] + 0.15, margin=0.1)
