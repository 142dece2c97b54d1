"""Rewards for the two fields of a reply that describe a state."""

from collections.abc import Iterator, Sequence
from typing import Annotated, NamedTuple

from pydantic import Field

from worldloom.agents.formats import has_field
from worldloom.agents.replies import ReplyStyle
from worldloom.agents.rewards.reward import PlayedTurn, Reward
from worldloom.core.abilities import HasFacts, HasState
from worldloom.core.environment import Generator
from worldloom.core.facts import Fact, Terms, origin_among
from worldloom.core.representations import Representation, parse_facts

Weight = Annotated[float, Field(ge=0)]


class Description(NamedTuple):
    """What one field says, and the truth that it is held to."""

    component: str  # "state_estimation" or "prediction"
    text: str
    terms: Terms
    representation: Representation
    truth: Sequence[Fact]
    knowable: Sequence[Fact]  # the part of the truth that the agent could have told
    before: Sequence[Fact] | None = None  # for a prediction, the facts that the turn started from

    def claims(self) -> list[Fact]:
        origin = origin_among(self.truth, self.terms)
        return parse_facts(self.text, self.terms, self.representation, origin)


class DescriptionReward(Reward):
    state_estimation: Weight = 0.5
    """Paid for a perfect <observation>."""
    prediction: Weight = 0.5
    """Paid for a perfect <prediction>."""

    @property
    def components(self) -> Sequence[str]:
        return ("state_estimation", "prediction")

    def obstacle(self, environment: Generator, style: ReplyStyle | None) -> str | None:
        if not (style and style.describes_states):
            return "it needs `replies` with an observation or a prediction, as in world_modelling"
        if not (environment.can(HasFacts) and environment.can(HasState)):
            return "the environment has no facts to check a description against"
        return None

    def weight(self, description: Description) -> float:
        return getattr(self, description.component)


def descriptions_in(turn: PlayedTurn) -> Iterator[Description]:
    scene, style = turn.scene, turn.style
    assert isinstance(scene, HasFacts) and style and turn.after
    notation, present = (scene.terms, style.representation), scene.facts(turn.seen[-1])
    if has_field(style.format, "observation"):
        yield Description("state_estimation", turn.fields.observation, *notation, present, present)
    if has_field(style.format, "prediction"):
        truth, knowable = scene.facts(turn.after), scene.foreseeable(turn.after, turn.seen)
        yield Description("prediction", turn.fields.prediction, *notation, truth, knowable, present)
