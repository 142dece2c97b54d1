"""The recipe keys of `kind: maze`."""

from typing import Annotated, ClassVar, Self

from pydantic import Field, model_validator

from worldloom.core.environment import Generator
from worldloom.core.settings import Count, refusal


class MazeSettings(Generator):
    turns_per_task: ClassVar[int] = 20_000

    size: Annotated[int, Field(ge=5, le=63)] = 9
    """Cells along each side, with the outer wall. It is odd."""
    sight: Annotated[int, Field(ge=1, le=8)] = 1
    """How many cells the agent sees in each direction."""
    actions_per_turn: Count | None = 1
    """The most actions in one reply; null is no limit."""

    @model_validator(mode="after")
    def _has_room_for_walls(self) -> Self:
        if self.size % 2 == 0:
            raise refusal(f"should be odd, such as {self.size + 1}", "size")
        return self

    @property
    def shows_images(self) -> bool:
        return False
