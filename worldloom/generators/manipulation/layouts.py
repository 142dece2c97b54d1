"""Sampling a table, and the arrangements that episodes on it start from."""

import itertools
import math
import random
from collections.abc import Callable, Iterator

from worldloom.generators.manipulation.mjcf import Rgb
from worldloom.generators.manipulation.settings import ManipulationSettings
from worldloom.generators.manipulation.spec import (
    DRAWER_SIDE,
    TRAVEL,
    Arrangement,
    Cabinet,
    Location,
    Table,
    Target,
    TaskName,
    Thing,
)
from worldloom.generators.manipulation.tasks import APPLE, GREEN, PURPLE, RED, TASKS

_SPARES = ("blue cube", "yellow cube")
_COLOURS: dict[str, Rgb] = {
    RED: (222, 48, 44),
    GREEN: (48, 176, 76),
    PURPLE: (150, 70, 206),
    APPLE: (204, 30, 46),
    _SPARES[0]: (44, 112, 228),
    _SPARES[1]: (244, 208, 40),
}
TABLE_TOPS = ((226, 206, 170), (208, 212, 216), (196, 210, 200), (232, 224, 208), (190, 202, 218))
_SPOTS = 6  # one more than the most things, so that there is always somewhere to put one aside
_APART = 100  # millimetres between spots and targets
_FIELD = list(itertools.product(range(-150, 171, 10), range(-250, 251, 10)))
_DRAWS_PER_INSTANCE = 5


def draw_table(rng: random.Random, task: TaskName, settings: ManipulationSettings) -> Table:
    size = rng.choice((36, 40, 44))
    things = tuple(
        Thing(name=name, shape="apple" if name == APPLE else "cube", size=size, rgb=_COLOURS[name])
        for name in (*TASKS[task].things, *_SPARES[: settings.spare_cubes])
    )
    cabinet = None
    if task == "drawer":
        cabinet = Cabinet(centre=(rng.randrange(-80, 101, 10), rng.choice((-220, 220))))
    owners = TASKS[task].things if task == "place" else ()

    def is_clear(location: Location) -> bool:
        if cabinet:
            return not _near_drawer(cabinet, location)
        return task != "align" or abs(location[0]) >= 70

    locations = _scatter(rng, _SPOTS + len(owners), is_clear)
    targets = tuple(
        Target(
            name=name.replace("cube", "target"), thing=name, centre=at, size=settings.target_size
        )
        for name, at in zip(owners, locations[_SPOTS:], strict=True)
    )
    return Table(
        task=task,
        rgb=rng.choice(TABLE_TOPS),
        things=things,
        spots=tuple(locations[:_SPOTS]),
        targets=targets,
        cabinet=cabinet,
    )


def draw_starts(
    rng: random.Random, table: Table, settings: ManipulationSettings, count: int
) -> Iterator[Arrangement]:
    draws = (_draw_start(rng, table, settings) for _ in range(_DRAWS_PER_INSTANCE * count))
    return itertools.islice({start.state: start for start in draws}.values(), count)


def _draw_start(rng: random.Random, table: Table, settings: ManipulationSettings) -> Arrangement:
    poses = {}
    for thing, spot in zip(table.things, rng.sample(table.spots, len(table.things)), strict=True):
        half_turn = math.radians(rng.randint(-settings.twist, settings.twist)) / 2
        rotation = [round(1000 * math.cos(half_turn)), 0, 0, round(1000 * math.sin(half_turn))]
        poses[thing.name] = [*spot, thing.size // 2, *rotation]
    if settings.obstructed and not table.cabinet:
        x, y, z = poses[rng.choice(TASKS[table.task].things)][:3]
        poses[table.things[-1].name][:3] = x, y, z + table.things[-1].size
    return Arrangement(poses, TRAVEL if table.cabinet and not settings.obstructed else 0)


def _near_drawer(cabinet: Cabinet, location: Location) -> bool:
    """Whether a thing here could meet the cabinet, the drawer or the hand that works it."""
    beyond_the_knob = cabinet.outwards * (location[1] - cabinet.handle(TRAVEL)[1])
    return abs(location[0] - cabinet.centre[0]) < DRAWER_SIDE / 2 + 50 and beyond_the_knob < 90


def _scatter(
    rng: random.Random, count: int, is_clear: Callable[[Location], bool]
) -> list[Location]:
    field = list(filter(is_clear, _FIELD))
    while True:  # nearly every try has room for all
        locations, left = list[Location](), field
        while left and len(locations) < count:
            locations.append(rng.choice(left))
            left = [other for other in left if math.dist(other, locations[-1]) >= _APART]
        if len(locations) == count:
            return locations
