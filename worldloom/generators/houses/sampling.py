"""Samples houses, for every environment that is set in one.

The floor plan comes first, then each room's furniture, fittings and finishes.
"""

import json
import random
from typing import Annotated

from pydantic import Field

from worldloom.core.environment import SceneDraft, SceneSource
from worldloom.core.ranges import Range
from worldloom.core.seeds import stable_id
from worldloom.generators.houses.arrangements import (
    PROGRAMMES,
    Programme,
    sitting_circle,
    table_for_two,
)
from worldloom.generators.houses.boxes import FACINGS, Box
from worldloom.generators.houses.fittings import draw_art, draw_front_door, draw_rugs, draw_windows
from worldloom.generators.houses.floorplan import draw_floorplan, on_grid
from worldloom.generators.houses.furnishing import Furnisher
from worldloom.generators.houses.palette import (
    BOLD,
    PALE,
    SOFT,
    Mood,
    draw_colour,
    draw_outdoors,
    draw_shade,
    draw_wood,
)
from worldloom.generators.houses.spec import House, Room

_RoomCount = Annotated[int, Field(ge=1, le=4)]
LARGE_ROOM = 36.0  # square metres, above which one centrepiece leaves the floor looking bare


class Rooms(Range):
    min: _RoomCount = 1
    max: _RoomCount = 4


class HouseSource(SceneSource):
    """Where scenes come from."""

    rooms: Rooms = Rooms()
    """The rooms in a procedural house."""

    def draw(self, rng: random.Random) -> SceneDraft:
        return house_draft(draw_house(rng, (self.rooms.min, self.rooms.max)))


def house_draft(house: House) -> SceneDraft:
    """The key depends on the house alone, so it is in one split in every environment."""
    stored = house.model_dump(mode="json")
    return SceneDraft({"house": stored}, split_key=stable_id(json.dumps(stored)))


def draw_house(rng: random.Random, rooms: tuple[int, int] = (1, 4)) -> House:
    """A furnished house whose number of rooms lies in the given range, both ends included."""
    fewest, most = rooms
    if not 1 <= fewest <= most:
        raise ValueError(f"rooms must be (fewest, most) with 1 <= fewest <= most, not {rooms}")
    height = on_grid(rng, 2.4, 3.2)
    plan = draw_floorplan(rng, rng.randint(fewest, most), height)
    spaces = [Furnisher(rng, index, box, plan.doors) for index, box in enumerate(plan.rooms)]
    programmes = [PROGRAMMES[kind] for kind in plan.kinds]

    # What matters most chooses first: essentials, openings, other furniture, and last the art.
    for space, programme in zip(spaces, programmes, strict=True):
        _add_essentials(space, programme)
    front_door = draw_front_door(spaces[0], plan.rooms)
    outdoors = draw_outdoors(rng)
    windows = [window for space in spaces for window in draw_windows(space, plan.rooms, outdoors)]
    for space, programme in zip(spaces, programmes, strict=True):
        _add_extras(space, programme)

    mood = rng.choice((PALE, PALE, SOFT, SOFT, BOLD))
    return House(
        height=height,
        trim=draw_shade(rng, "white") if rng.random() < 0.65 else draw_wood(rng),
        rooms=tuple(
            _decorate(rng, mood, kind, box)
            for kind, box in zip(plan.kinds, plan.rooms, strict=True)
        ),
        doors=tuple(plan.doors),
        front_door=front_door,
        windows=tuple(windows),
        art=tuple(art for space in spaces for art in draw_art(space)),
        rugs=tuple(rug for space in spaces for rug in draw_rugs(space)),
        furniture=tuple(piece for space in spaces for piece in space.furniture),
    )


def _add_essentials(space: Furnisher, programme: Programme) -> None:
    for choices in programme.essentials:
        for arrange in choices:
            if space.against_wall(arrange, attempts=24):
                break
    for arrange in programme.centrepieces:
        if space.free_standing(arrange, attempts=12):
            break


def _add_extras(space: Furnisher, programme: Programme) -> None:
    """Larger rooms get more, and some rooms are left sparser than others."""
    rng, wall = space.rng, space.walls[0]
    if programme.centrepieces and wall.width * wall.depth > LARGE_ROOM:
        space.free_standing(rng.choice((sitting_circle, table_for_two)), attempts=12)
    wanted = round((wall.width + wall.depth) * rng.uniform(0.5, 0.9))
    for arrange in rng.sample(programme.extras, len(programme.extras)):
        if wanted > 0 and space.against_wall(arrange, attempts=8):
            wanted -= 1
    space.add_clutter()


def _decorate(rng: random.Random, mood: Mood, kind: str, box: Box) -> Room:
    x0, y0, _, x1, y1, _ = box
    bolder = SOFT if mood is PALE else BOLD
    has_feature_wall, has_dado, has_beams = (
        rng.random() < probability for probability in (0.5, 0.3, 0.25)
    )
    return Room(
        kind=kind,
        bounds=(x0, y0, x1, y1),
        floor=mood.draw_floor(rng, kind),
        ceiling=mood.draw_ceiling(rng),
        wall=mood.draw_wall(rng, kind),
        feature_wall=(rng.choice(FACINGS), bolder.draw_wall(rng, kind))
        if has_feature_wall
        else None,
        dado=mood.draw_dado(rng, kind) if has_dado else None,
        beams=2 * round((x1 - x0) / 2.2) if has_beams else 0,
        lamp=(round((x0 + x1) / 2, 2), round(y0 + (y1 - y0) * rng.uniform(0.35, 0.65), 2)),
        light=draw_colour(rng, rng.choice((0.09, 0.11, 0.6)), (0.0, 0.1), (0.94, 1.0)),
    )
