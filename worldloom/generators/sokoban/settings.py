"""The recipe keys of `kind: sokoban`."""

from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, model_validator

from worldloom.core.ranges import Range
from worldloom.core.settings import Count, refusal
from worldloom.generators.grids.world import GridGenerator
from worldloom.generators.sokoban.files import LARGEST

_Side = Annotated[int, Field(ge=3, le=LARGEST)]
_Moves = Annotated[int, Field(ge=1, le=1000)]


class SolutionLengths(Range):
    """The moves in a shortest solution."""

    min: _Moves = 1
    max: _Moves = 100


class SokobanSettings(GridGenerator):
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
    """How many starts to sample in each room. With files it is 1, each level's own, by default."""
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

    def _room(self) -> tuple[int, int, int]:
        """Rows, columns and floor cells."""
        rows, columns = self.size, self.width or self.size
        return rows, columns, round((rows - 2) * (columns - 2) * (1 - self.walls))
