"""Rewards for the two fields of a reply that describe a state."""

from collections.abc import Iterator, Sequence
from typing import Annotated, NamedTuple

from pydantic import Field

from worldloom.agents.formats import has_field
from worldloom.agents.replies import ReplyStyle
from worldloom.agents.rewards.reward import PlayedTurn, Reward
from worldloom.core.abilities import HasFacts, HasState
from worldloom.core.environment import Generator
from worldloom.core.facts import Fact, Terms, origin_among, unmatched
from worldloom.core.representations import parse_facts

Weight = Annotated[float, Field(ge=0)]


class Description(NamedTuple):
    """What one field says, and the truth that it is held to."""

    component: str  # "state_estimation" or "prediction"
    text: str
    claims: Sequence[Fact]
    truth: Sequence[Fact]
    asked: Sequence[Fact]  # the part of the truth that is worth telling
    terms: Terms


class DescriptionReward(Reward):
    state_estimation: Weight = 0.5
    """Paid for a perfect <observation>."""
    prediction: Weight = 0.5
    """Paid for a perfect <prediction>."""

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
    terms, present = scene.terms, scene.facts(turn.seen[-1])

    def described(
        name: str, text: str, truth: Sequence[Fact], asked: Sequence[Fact]
    ) -> Description:
        claims = parse_facts(text, terms, style.representation, origin_among(truth, terms))
        return Description(name, text, claims, truth, asked, terms)

    if has_field(style.format, "observation"):
        yield described("state_estimation", turn.fields.observation, present, present)
    if has_field(style.format, "prediction"):
        changed = unmatched(scene.foreseeable(turn.after, turn.seen), present, terms)
        yield described("prediction", turn.fields.prediction, scene.facts(turn.after), changed)
