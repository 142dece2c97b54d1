"""Conditions on a metric, which end a stage or a run."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BeforeValidator, model_validator

from worldloom.core.settings import Count, Settings, refusal

Measured = Sequence[Mapping[str, float]]  # the metrics of one round after another


class ConditionResult(NamedTuple):
    holds: bool
    reason: str
    evidence: Mapping[str, float] = {}


class Condition(Settings):
    """Holds when a metric is above or below a value."""

    metric: str
    """As `status` names it: `success`, `success/ENVIRONMENT`, `validation_success` and so on."""
    above: float | None = None
    """It holds while the metric is higher than this."""
    below: float | None = None
    """It holds while the metric is lower than this."""
    times: Count = 1
    """How many of the latest measurements must all be so."""
    baseline: Count | None = None
    """Makes the value a multiple of the mean of this many first measurements."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.above is None) == (self.below is None):
            raise refusal("give either `above` or `below`")
        if self.metric.startswith(("test_", "test/")):
            problem = "the test split may not steer training, or it would no longer test it"
            raise refusal(f"{problem}; use validation{self.metric[4:]}", "metric")
        return self

    def __str__(self) -> str:
        of = f" of its first {self.baseline}" if self.baseline else ""
        times = f" {self.times} times in a row" if self.times > 1 else ""
        return f"{self.metric} is {self._side} {self._value:g}{of}{times}"

    def check(self, measured: Measured) -> ConditionResult:
        values = [m[self.metric] for m in measured if math.isfinite(m.get(self.metric, math.nan))]
        needed = self.times + (self.baseline or 0)
        if len(values) < needed:
            return ConditionResult(
                False, f"{self.metric} has {len(values)} of {needed} measurements"
            )
        unit = math.fsum(values[: self.baseline]) / self.baseline if self.baseline else 1.0
        bound, latest = self._value * unit, values[-self.times :]
        holds = min(latest) > bound if self.below is None else max(latest) < bound
        verdict = ("" if holds else "not ") + ("all " if self.times > 1 else "") + self._side
        shown = ", ".join(f"{value:.3g}" for value in latest)
        reason = f"{self.metric} was {shown}: {verdict} {bound:.3g}"
        return ConditionResult(holds, reason, {self.metric: latest[-1]})

    @property
    def _side(self) -> str:
        return "above" if self.below is None else "below"

    @property
    def _value(self) -> float:
        return self.above or self.below or 0.0


def listed(given: Any) -> Any:
    """One item stands for a list of one."""
    return [given] if isinstance(given, dict | str) else given


Conditions = Annotated[list[Condition], BeforeValidator(listed)]
