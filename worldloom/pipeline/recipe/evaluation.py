"""The recipe's `evaluate` section, and the conditions that it asks for."""

import itertools
import json
from collections.abc import Iterator, Mapping
from typing import Annotated, ClassVar, NamedTuple

from pydantic import BeforeValidator, Field, SerializeAsAny

from worldloom.agents import AGENTS, Agent
from worldloom.core.abilities import HasSwitches
from worldloom.core.environment import Generator
from worldloom.core.settings import Count, Json, Settings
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

    metric_names: ClassVar[tuple[str, ...]] = (
        *("validation_success", "validation_reward", "validation_turns"),
        "validation_success/*",
    )

    horizon: Turns = 10
    """The same in every round, whatever the curriculum's schedule."""
    instances: Count | None = 200
    """The most from each environment, and the same ones in every round; null is all."""
    rollouts: Count = 1
    """Of each instance."""
    agent: Annotated[SerializeAsAny[Agent], BeforeValidator(AGENTS.parse)] | None = None
    """By default the one that explores. Either plays with the newest checkpoint."""
    environments: Annotated[list[str], Field(min_length=1)] | None = None
    """By default all that have a scene in the split."""
    horizons: list[Turns] = []
    """Further horizons, for a curve of success against the horizon."""
    answers: list[Count] = []
    """Further check-again counts, for a curve of success against them."""
    switches: bool = True
    """Whether to play every combination of an environment's switches, and measure their effects."""
    every: Count = 1
    """Evaluates in every n-th round."""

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
