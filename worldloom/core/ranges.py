"""A recipe key that takes a range of whole numbers."""

from typing import Any, Self

from pydantic import ConfigDict, model_validator

from worldloom.core.settings import Settings, refusal


class Range(Settings):
    """Subclasses give `min` and `max` their limits and defaults. A bare number is both."""

    model_config = ConfigDict(json_schema_extra={"type": ["object", "integer"]})

    min: int
    max: int

    @model_validator(mode="before")
    @classmethod
    def _from_number(cls, value: Any) -> Any:
        return {"min": value, "max": value} if isinstance(value, int) else value

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.max < self.min:
            raise refusal(f"max ({self.max}) is below min ({self.min})")
        return self

    @property
    def all(self) -> range:
        return range(self.min, self.max + 1)
