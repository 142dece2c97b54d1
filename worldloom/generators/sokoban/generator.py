"""The generator of `kind: sokoban`, which makes its scenes."""

import random
from collections.abc import Iterable, Sequence
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from worldloom.core.environment import SceneDraft
from worldloom.core.errors import InputError
from worldloom.core.scene_files import SceneFiles
from worldloom.core.settings import Json
from worldloom.generators.grids import up_to_symmetry
from worldloom.generators.sokoban.environment import SokobanEnvironment
from worldloom.generators.sokoban.files import find_level_files, read_levels
from worldloom.generators.sokoban.rooms import carve_room, draw_starts
from worldloom.generators.sokoban.rules import FLOOR, TARGET, WALL
from worldloom.generators.sokoban.scene import SokobanScene
from worldloom.generators.sokoban.settings import SokobanSettings


class _Task(BaseModel, strict=True):
    boxes: Annotated[list[list[int]], Field(min_length=1)]
    solution: list[Literal["Up", "Down", "Left", "Right"]] | None = None


# A request counts as impossible once one scene has taken this many rooms, or this many budgets.
_MOST_ROOMS, _MOST_BUDGETS = 20_000, 30


class Sokoban(SokobanSettings):
    """Push every box onto a target."""

    scene_class = SokobanScene
    environment_class = SokobanEnvironment

    def draw_scene(self, rng: random.Random) -> SceneDraft:
        (rows, columns, floor), lengths = self._room(), self.solution
        tried = searched = 0
        while tried < _MOST_ROOMS and searched < _MOST_BUDGETS * self.search:
            tried += 1
            room = carve_room(rows, columns, floor, self.boxes, rng.getrandbits(63))
            if not len(room):
                continue
            starts, cost = draw_starts(
                room, columns + 1, lengths.min, lengths.max, 1, self.search, 0
            )
            if len(starts):
                terrain = room.tobytes().decode().split("\n")
                return SceneDraft({"terrain": terrain}, up_to_symmetry(terrain))
            searched += cost
        raise InputError(
            f"sokoban: none of {tried:,} rooms of {rows}×{columns} with `boxes: {self.boxes}` has "
            f"a shortest solution of {lengths.min} to {lengths.max} moves; widen `solution`, or "
            "change `size`, `boxes`, `walls` or `search`"
        )

    def find_inputs(self, matches: Sequence[str]) -> list[str]:
        return find_level_files(matches)

    def read_scenes(self, files: SceneFiles) -> Iterable[SceneDraft]:
        return read_levels(files.read(files.name), files.name, files.skip)

    def check_instance(self, instance: Json) -> None:
        _Task.model_validate(instance)

    def adopt_scene(self, name: str, spec: Json) -> SceneDraft:
        terrain = spec.get("terrain")
        is_text = isinstance(terrain, list) and all(isinstance(row, str) for row in terrain)
        rows: list[str] = spec["terrain"] if is_text else []
        if len(set(map(len, rows))) != 1 or set("".join(rows)) - {FLOOR} != {WALL, TARGET}:
            raise ValueError(f"`terrain` must be equally long rows of {WALL}, {FLOOR} and {TARGET}")
        if set(rows[0] + rows[-1]).union(*(row[0] + row[-1] for row in rows)) != {WALL}:
            raise ValueError("`terrain` must have a wall all round")
        return SceneDraft({"terrain": rows}, up_to_symmetry(rows))
