"""Schedules for the horizon: the most turns that an episode may take, its answer included."""

from abc import abstractmethod
from typing import Annotated, ClassVar, Self

from pydantic import Field, model_validator

from worldloom.core.plugins import Plugin
from worldloom.core.settings import Count, refusal

Turns = Annotated[int, Field(ge=1, le=100_000)]


class Horizon(Plugin):
    # Whether the settings spell out each round, and so must agree with those already played.
    names_rounds: ClassVar[bool] = False

    every: Count = 1
    """How many rounds each value holds for."""

    @abstractmethod
    def value(self, index: int) -> int:
        """The schedule's values, counted from 1."""

    def at(self, round: int) -> int:
        return self.value((round - 1) // self.every + 1)


class Fixed(Horizon):
    """The same horizon in every round."""

    turns: Turns = 10
    """The horizon. A bare number in place of this section means the same."""

    def value(self, index: int) -> int:
        return self.turns


class Listed(Horizon):
    """One horizon after another; the last repeats."""

    names_rounds: ClassVar[bool] = True

    turns: Annotated[list[Turns], Field(min_length=1)]
    """The horizons, from the first round's."""

    def value(self, index: int) -> int:
        return self.turns[min(index, len(self.turns)) - 1]


class Growing(Horizon):
    min: Turns
    """The first horizon, in turns."""
    max: Turns
    """The longest horizon, in turns."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.max < self.min:
            raise refusal(f"is below min ({self.min})", "max")
        return self


class Additive(Growing):
    """Starts at `min` and grows by `step`, up to `max`."""

    step: Count = 1
    """The turns that it grows by."""

    def value(self, index: int) -> int:
        return min(self.min + self.step * (index - 1), self.max)


class Multiplicative(Growing):
    """Once `min`, then twice, then three times, up to `max`."""

    def value(self, index: int) -> int:
        return min(self.min * index, self.max)
