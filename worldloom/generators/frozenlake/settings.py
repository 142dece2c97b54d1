"""The recipe keys of `kind: frozenlake`."""

from typing import Annotated, ClassVar

from pydantic import Field

from worldloom.core.settings import Count, Share
from worldloom.generators.grids.world import GridGenerator


class FrozenLakeSettings(GridGenerator):
    presets: ClassVar = {"medium": {"size": 6, "ice": 0.8}, "hard": {"size": 8, "ice": 0.7}}

    size: Annotated[int, Field(ge=2, le=32)] = 4
    """Cells along each side."""
    ice: Annotated[float, Field(ge=0.2, le=1)] = 0.9
    """The probability that a cell is ice and not a hole."""
    slip: Share = 0.2
    """The probability that a move goes to one side or the other instead."""
    instances_per_scene: Count = 4
    """How many starting cells to sample on each lake."""
    actions_per_turn: Count | None = 2
    """The most actions in one reply; null is no limit."""

    @property
    def stochastic(self) -> bool:
        return self.slip > 0
