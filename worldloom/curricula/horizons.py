"""Schedules for the horizon: the most turns that an episode may take, its answer included."""

import math
from abc import abstractmethod
from numbers import Real
from typing import Annotated, ClassVar, Self

from pydantic import Field, model_validator

from worldloom.core.errors import InputError
from worldloom.core.plugins import Plugin
from worldloom.core.settings import Count, refusal

_MOST_TURNS = 100_000

Turns = Annotated[int, Field(ge=1, le=_MOST_TURNS)]


class Horizon(Plugin):
    """A schedule of the turn limit over rounds. Subclass it and implement `value`."""

    # Whether the settings spell out each round, and so must agree with those already played.
    names_rounds: ClassVar[bool] = False

    every: Count = 1
    """How many rounds each value holds for."""

    @abstractmethod
    def value(self, index: int) -> int:
        """The schedule's values, counted from 1."""

    def index(self, round: int) -> int:
        return (round - 1) // self.every + 1

    def at(self, round: int) -> int:
        index = self.index(round)
        turns: object = self.value(index)  # a user's class may give anything
        if not isinstance(turns, Real) or not 1 <= float(turns) <= _MOST_TURNS or float(turns) % 1:
            raise InputError(
                f"{type(self).__name__}.value({index}) gave {turns!r}; a horizon is a whole number "
                f"of turns from 1 to {_MOST_TURNS:,}"
            )
        return int(float(turns))


class Fixed(Horizon):
    """The same horizon in every round."""

    turns: Turns = 10
    """The horizon. A bare number in place of this section means the same."""

    def value(self, index: int) -> int:
        return self.turns


class HorizonList(Horizon):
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


class ByDistance(Growing):
    """Limits the length of tasks' solutions, and raises that limit together with the horizon."""

    min: Turns
    """The first limit, in actions. If no task is so short, the shortest are used."""
    max: Turns
    """The last limit. Evaluations also have longer tasks."""
    step: Count = 1
    """The actions that it grows by."""
    slack: Annotated[float, Field(gt=0, le=100)] = 2.0
    """The horizon's turns for each action of the limit."""

    def longest(self, index: int) -> int:
        return min(self.min + self.step * (index - 1), self.max)

    def value(self, index: int) -> int:
        return math.ceil(self.slack * self.longest(index))


class Multiplicative(Growing):
    """Once `min`, then twice, then three times, up to `max`."""

    def value(self, index: int) -> int:
        return min(self.min * index, self.max)
