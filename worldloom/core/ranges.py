"""Recipe keys that take a range of numbers."""

from typing import Any, Self

from pydantic import ConfigDict, model_validator

from worldloom.core.settings import Settings, refusal


class Interval(Settings):
    """Subclasses give `min` and `max` their limits and defaults. A bare number is both."""

    model_config = ConfigDict(json_schema_extra={"type": ["object", "number"]})

    min: float
    max: float

    @model_validator(mode="before")
    @classmethod
    def _from_number(cls, value: Any) -> Any:
        return {"min": value, "max": value} if isinstance(value, int | float) else value

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.max < self.min:
            raise refusal(f"max ({self.max}) is below min ({self.min})")
        return self

    def distance(self, value: float) -> float:
        """How far outside a value lies; 0 if it is within."""
        return max(self.min - value, value - self.max, 0.0)


class Range(Interval):
    """An interval of whole numbers."""

    model_config = ConfigDict(json_schema_extra={"type": ["object", "integer"]})

    min: int
    max: int

    @property
    def all(self) -> range:
        return range(self.min, self.max + 1)
