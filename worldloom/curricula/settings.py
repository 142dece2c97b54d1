"""The recipe's `curriculum` section."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, SerializeAsAny, model_validator

from worldloom.core.settings import Count, Settings, refusal
from worldloom.curricula import HORIZONS, SAMPLERS
from worldloom.curricula.horizons import Fixed, Horizon
from worldloom.curricula.samplers import TaskSampler, Uniform


def parse_horizon(given: Any) -> Horizon:
    """A bare number stands for a fixed horizon."""
    return HORIZONS.parse({"kind": "fixed", "turns": given} if type(given) is int else given)


class CurriculumSettings(Settings):
    """How many rounds there are, and what each plays."""

    rounds: Count = 1
    episodes: Count | None = None
    """Train episodes in each round, over all environments: 100, unless `steps` is given."""
    steps: Count | None = None
    """A budget of train turns for each round, in place of `episodes`."""
    group: Count = 1
    """Rollouts of each instance drawn."""
    horizon: Annotated[SerializeAsAny[Horizon], BeforeValidator(parse_horizon)] = Fixed(
        kind="fixed"
    )
    tasks: Annotated[SerializeAsAny[TaskSampler], BeforeValidator(SAMPLERS.parse)] = Uniform(
        kind="uniform"
    )
    turns_per_task: Count | None = None
    """Bounds the work that one task holds, and a kill loses. Each environment has a default."""

    @model_validator(mode="before")
    @classmethod
    def _default_budget(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("episodes") is None and given.get("steps") is None:
            return {**given, "episodes": 100}
        return given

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
