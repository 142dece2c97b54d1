"""The recipe's `curriculum` section."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BeforeValidator, Field, SerializeAsAny, model_validator

from worldloom.core.plugins import Plugin
from worldloom.core.settings import Count, Name, Settings, refusal
from worldloom.curricula import FILTERS, HORIZONS, SAMPLERS
from worldloom.curricula.filters import GroupFilter
from worldloom.curricula.horizons import Fixed, Horizon
from worldloom.curricula.samplers import TaskSampler, Uniform

MetricsByRound = Sequence[Mapping[str, float]]  # the metrics of one round after another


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

    def check(self, metrics: MetricsByRound) -> ConditionResult:
        values = [m[self.metric] for m in metrics if math.isfinite(m.get(self.metric, math.nan))]
        needed = self.times + (self.baseline or 0)
        if len(values) < needed:
            reason = f"{self.metric} has {len(values)} of {needed} measurements"
            return ConditionResult(False, reason)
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


def as_list(value: Any) -> Any:
    """One item stands for a list of one."""
    return [value] if isinstance(value, dict | str) else value


Conditions = Annotated[list[Condition], BeforeValidator(as_list)]


def parse_horizon(value: Any) -> Horizon:
    """A bare number stands for a fixed horizon."""
    return HORIZONS.parse({"kind": "fixed", "turns": value} if type(value) is int else value)


def _parse_agent(value: Any) -> Plugin:
    from worldloom.agents import AGENTS  # which an outside trainer's image may be unable to import

    return AGENTS.parse(value)


AnyHorizon = Annotated[SerializeAsAny[Horizon], BeforeValidator(parse_horizon)]
AnySampler = Annotated[SerializeAsAny[TaskSampler], BeforeValidator(SAMPLERS.parse)]
AnyFilter = Annotated[SerializeAsAny[GroupFilter], BeforeValidator(FILTERS.parse)]

_Rounds = Annotated[int, Field(ge=1, le=100_000)]  # a plan lists them all


class CurriculumStage(Settings):
    """Some rounds with settings of their own. A key that is left out keeps the recipe's value."""

    name: Name
    """For `status` and the stored decisions."""
    rounds: _Rounds | None = None
    """The most rounds that it lasts."""
    until: Conditions = []
    """It ends sooner, once all of these hold."""
    stop: Conditions = []
    """The whole run ends as soon as one of these holds."""
    horizon: AnyHorizon | None = None
    """Counts its rounds from the stage's first."""
    tasks: AnySampler | None = None
    """Takes the place of the curriculum's sampler."""
    weights: dict[str, Annotated[float, Field(ge=0)]] | None = None
    """By environment. Those that are not named are left out."""
    difficulty: Annotated[list[str], Field(min_length=1), BeforeValidator(as_list)] | None = None
    """Only tasks of these grades are sampled, in the environments that have grades."""
    agent: Annotated[SerializeAsAny[Plugin], BeforeValidator(_parse_agent)] | None = None
    """Explores in place of the recipe's agent."""
    datasets: Annotated[list[str], BeforeValidator(as_list)] | None = None
    """The names of those of the recipe's datasets that are made."""


class CurriculumSettings(Settings):
    """How many rounds there are, and what each rolls out."""

    rounds: _Rounds = 1
    """The most rounds. With `stages`, by default the sum of theirs."""
    episodes: Count | None = None
    """Train episodes in each round, over all environments: 100, unless `steps` is given."""
    steps: Count | None = None
    """A budget of train turns for each round, in place of `episodes`."""
    group: Count = 1
    """Rollouts of each sampled instance."""
    horizon: AnyHorizon = Fixed(kind="fixed")
    """The most turns of an episode, round by round."""
    tasks: AnySampler = Uniform(kind="uniform")
    """Which tasks are sampled."""
    filter: AnyFilter | None = None
    """Which groups reach `rl_groups`. All of them feed the graph."""
    stages: list[CurriculumStage] = []
    """One after another. The run ends with the last."""
    stop: Conditions = []
    """The run ends as soon as one of these holds."""
    turns_per_task: Count | None = None
    """Bounds the work that one task holds, and a kill loses. By default it follows from the
    environment and the size of the round."""

    @model_validator(mode="before")
    @classmethod
    def _fill_defaults(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        if value.get("episodes") is None and value.get("steps") is None:
            value = {**value, "episodes": 100}
        stages = value["stages"] if isinstance(value.get("stages"), list) else []
        rounds = [stage.get("rounds") if isinstance(stage, dict) else None for stage in stages]
        if rounds and all(type(count) is int and count > 0 for count in rounds):
            value = {"rounds": sum(filter(None, rounds)), **value}
        return value

    @model_validator(mode="after")
    def _one_budget(self) -> Self:
        if self.episodes and self.steps:
            raise refusal("give a budget in `episodes` or in `steps`, not both", "steps")
        if self.episodes and self.episodes % self.group:
            more = self.episodes + -self.episodes % self.group
            raise refusal(
                f"must be a multiple of `group` ({self.group}), such as {more}", "episodes"
            )
        return self

    @model_validator(mode="after")
    def _stages_follow(self) -> Self:
        names = [stage.name for stage in self.stages]
        for number, stage in enumerate(self.stages):
            if stage.name in names[:number]:
                raise refusal("another stage has this name too", "stages", number, "name")
            if stage.name != names[-1] and not (stage.rounds or stage.until):
                problem = f"would never give way to '{names[number + 1]}'"
                raise refusal(f"{problem}; give it `rounds` or `until`", "stages", number)
        return self
