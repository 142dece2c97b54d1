import random

import pytest

from worldloom.generators.houses import build_mesh, draw_house


@pytest.fixture(scope="session")
def houses():
    return [draw_house(random.Random(seed)) for seed in range(150)]


@pytest.fixture(scope="session")
def built(houses):
    """A few houses with their meshes, among them every kind of furniture."""
    chosen, shown = [], set()
    for house in houses:
        names = {piece.name for piece in house.furniture}
        if len(chosen) < 8 or names - shown:
            chosen.append((house, build_mesh(house)))
            shown |= names
    return chosen
