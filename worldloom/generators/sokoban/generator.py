"""The recipe keys of `kind: sokoban`."""

import random
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, Field, model_validator

from worldloom.core.environment import SceneDraft, SceneFiles
from worldloom.core.errors import InputError
from worldloom.core.ranges import Range
from worldloom.core.settings import Count, Json, refusal
from worldloom.generators.grids import up_to_symmetry
from worldloom.generators.grids.world import GridGenerator
from worldloom.generators.sokoban.files import LARGEST, find_level_files, read_levels
from worldloom.generators.sokoban.rooms import carve_room, draw_starts
from worldloom.generators.sokoban.rules import FLOOR, TARGET, WALL
from worldloom.generators.sokoban.scene import SokobanScene

_Side = Annotated[int, Field(ge=3, le=LARGEST)]
_Moves = Annotated[int, Field(ge=1, le=1000)]


class _Task(BaseModel, strict=True):
    boxes: Annotated[list[list[int]], Field(min_length=1)]
    solution: list[Literal["Up", "Down", "Left", "Right"]] | None = None


# A request counts as impossible once one scene has taken this many rooms, or this many budgets.
_MOST_ROOMS, _MOST_BUDGETS = 20_000, 30


class SolutionLengths(Range):
    """The moves in a shortest solution."""

    min: _Moves = 1
    max: _Moves = 100


class Sokoban(GridGenerator):
    """Push every box onto a target."""

    scene_class = SokobanScene
    presets: ClassVar = {
        "medium": {"size": 8, "boxes": 2, "walls": 0.35, "solution": {"min": 10, "max": 30}},
        "hard": {"size": 10, "boxes": 4, "walls": 0.45, "solution": {"min": 25, "max": 60}},
    }

    size: _Side = 6
    """Cells along each side, with the outer wall."""
    width: _Side | None = None
    """Columns, for a room that is not square."""
    boxes: Count = 1
    """How many boxes, and targets, a room has."""
    walls: Annotated[float, Field(ge=0, le=0.9)] = 0.2
    """The share of the cells inside the outer wall that are wall too."""
    solution: SolutionLengths = SolutionLengths(min=3, max=12)
    search: Annotated[int, Field(ge=100, le=20_000_000)] = 400_000
    """The most positions in one search, for a room's starts or for the expert's moves."""
    instances_per_scene: Count = 10
    """How many starts to draw in each room. With files it is 1, each level's own, by default."""
    actions_per_turn: Count | None = 3
    """The most actions in one reply; null is no limit."""

    @model_validator(mode="before")
    @classmethod
    def _play_files_as_they_are(cls, given: Any) -> Any:
        scenes = given.get("scenes") if isinstance(given, dict) else None
        has_files = isinstance(scenes, dict) and scenes.get("path") is not None
        return {"instances_per_scene": 1, **given} if has_files else given

    @model_validator(mode="after")
    def _has_room(self) -> Self:
        rows, columns, floor = self._room()
        if self.scenes.path is None and floor < self.boxes + 2:
            raise refusal(
                f"{self.boxes} boxes, the player and a free cell do not fit the {floor} floor "
                f"cells of a {rows}×{columns} room; raise `size`, or lower `boxes` or `walls`",
                "boxes",
            )
        if self.scenes.path is None and max(rows, columns) < 5:
            raise refusal("leaves no space for a push, which takes 3 cells inside the wall", "size")
        return self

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

    def _room(self) -> tuple[int, int, int]:
        """Rows, columns and floor cells."""
        rows, columns = self.size, self.width or self.size
        return rows, columns, round((rows - 2) * (columns - 2) * (1 - self.walls))
