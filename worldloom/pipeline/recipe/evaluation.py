"""The recipe's `evaluate` section, and the conditions that it asks for."""

import itertools
import json
from collections.abc import Iterator, Mapping
from typing import Annotated, NamedTuple, Self

from pydantic import BeforeValidator, Field, SerializeAsAny, model_validator

from worldloom.agents import AGENTS, Agent
from worldloom.core.abilities import HasSwitches
from worldloom.core.environment import Generator
from worldloom.core.settings import Count, Json, Settings, refusal
from worldloom.curricula.horizons import Turns


class EvaluationCondition(NamedTuple):
    """What an instance is played under. All conditions share their instances and seeds."""

    horizon: int
    answers: int
    switches: tuple[tuple[str, bool], ...] = ()  # none leaves the environment as it is

    @property
    def text(self) -> str:
        return json.dumps(self.stored(), sort_keys=True)

    def stored(self) -> Json:
        plain = {"horizon": self.horizon, "answers": self.answers}
        return plain | ({"switches": dict(self.switches)} if self.switches else {})


class Evaluation(Settings):
    """Scores each round's policy on the validation split."""

    horizon: Turns = 10
    """The same in every round, whatever the curriculum's schedule."""
    instances: Annotated[int, Field(ge=0)] | None = 200
    """The most from each environment, and the same ones in every round; null is all, and 0 none."""
    datasets: list[str] = []
    """The datasets on whose validation samples the agent's model is scored too."""
    samples: Count | None = None
    """The most from each of those datasets, earliest rounds first. By default all."""
    rollouts: Count = 1
    """Of each instance."""
    agent: Annotated[SerializeAsAny[Agent], BeforeValidator(AGENTS.parse)] | None = None
    """By default the one that explores. Either uses the newest checkpoint."""
    environments: Annotated[list[str], Field(min_length=1)] | None = None
    """By default all that have a scene in the split."""
    horizons: list[Turns] = []
    """Further horizons, for a curve of success against the horizon."""
    answers: list[Count] = []
    """Further check-again counts, for a curve of success against them."""
    switches: bool = True
    """Whether to run every combination of an environment's switches, and measure their effects."""
    every: Count = 1
    """Evaluates in every n-th round."""

    @model_validator(mode="after")
    def _measures_something(self) -> Self:
        if self.instances == 0 and not self.datasets:
            raise refusal(
                "with 0 there is nothing to evaluate; raise it, or add `datasets`", "instances"
            )
        return self

    @property
    def rolls_out(self) -> bool:
        return self.instances != 0

    @property
    def metric_names(self) -> list[str]:
        """Those of a round, where a final `*` stands for an environment or its difficulty."""
        of_episodes = ["success", "success/*", "reward", "turns"] if self.rolls_out else []
        of_datasets = ["accuracy", *(f"accuracy/{name}" for name in self.datasets)]
        return [f"validation_{name}" for name in of_episodes + of_datasets * bool(self.datasets)]

    def conditions(self, generator: Generator, agent: Agent) -> list[EvaluationCondition]:
        """The main one, and then those that differ from it in one respect."""
        main = EvaluationCondition(self.horizon, agent.rules.answers if agent.rules else 1)
        conditions = [
            main,
            *(main._replace(horizon=horizon) for horizon in self.horizons),
            *(main._replace(answers=answers) for answers in self.answers),
            *(main._replace(switches=on) for on in _combinations(generator) if self.switches),
        ]
        return list(dict.fromkeys(conditions))


def switched(generator: Generator, switches: Mapping[str, bool]) -> Generator:
    """An environment with some of its switches set."""
    if not switches:
        return generator
    assert isinstance(generator, HasSwitches)
    keys = dict(generator)
    for name, is_on in switches.items():
        keys |= generator.switches()[name][is_on]
    return type(generator).model_validate(keys)


def _combinations(generator: Generator) -> Iterator[tuple[tuple[str, bool], ...]]:
    if isinstance(generator, HasSwitches):
        names = list(generator.switches())
        for states in itertools.product((False, True), repeat=len(names)):
            yield tuple(zip(names, states, strict=True))
