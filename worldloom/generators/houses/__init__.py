"""Procedural houses: `draw_house` makes every random draw, and `build_mesh` makes none."""

from worldloom.generators.houses.build import build_mesh
from worldloom.generators.houses.sampling import draw_house
from worldloom.generators.houses.spec import Furniture, House, Room

__all__ = ["Furniture", "House", "Room", "build_mesh", "draw_house"]
