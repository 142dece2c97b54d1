"""Houses as scenes, for every environment that is set in them."""

import json
import random
from typing import Annotated

from pydantic import Field

from worldloom.core.environment import SceneDraft, SceneSource
from worldloom.core.ranges import Range
from worldloom.core.seeds import stable_id
from worldloom.generators.houses.sampling import draw_house
from worldloom.generators.houses.spec import House

_RoomCount = Annotated[int, Field(ge=1, le=4)]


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
    """The key depends on the house alone, so it is in one split whatever is played in it."""
    stored = house.model_dump(mode="json")
    return SceneDraft({"house": stored}, split_key=stable_id(json.dumps(stored)))
