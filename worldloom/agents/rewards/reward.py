"""The contract of a reward that is added to the environment's own."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Any, ClassVar, NamedTuple, Self

from pydantic import Field

from worldloom.agents.formats import Reply, has_field
from worldloom.agents.replies import ReplyStyle
from worldloom.core.abilities import HasFacts, HasState
from worldloom.core.environment import Generator, Scene
from worldloom.core.facts import Fact, Terms, agree, origin_among
from worldloom.core.plugins import Plugin
from worldloom.core.representations import Representation, parse_facts

Weight = Annotated[float, Field(ge=0)]


class PlayedTurn(NamedTuple):
    """A well-formed turn, once its actions have been carried out."""

    scene: Scene
    style: ReplyStyle | None
    text: str  # the whole reply
    fields: Reply
    actions: Sequence[str]
    seen: Sequence[str]  # the state at the start of each turn up to this one, if there are states
    after: str | None


class Earnings(NamedTuple):
    """What `Reward.pay` returns for a turn: rewards, and scores that are only stored."""

    rewards: Mapping[str, float]  # by component; a turn's reward is their sum
    scores: Mapping[str, float] = {}  # stored beside them, and not part of the reward


class Reward(Plugin):
    """A per-turn reward that is added to the environment's own.

    Implement `pay`. Override `components` to name its parts, and `obstacle` to refuse
    environments. Set `replayable` to False if it calls a model or a service.
    """

    # Whether the same turn always earns the same, at no cost, so that `verify` can check it.
    replayable: ClassVar[bool] = True

    @abstractmethod
    def pay(self, turn: PlayedTurn) -> Earnings:
        """Raise if it cannot be worked out: the episode is then a fault, and has no reward."""

    @property
    def components(self) -> Sequence[str]:
        """The names that it pays under, so that a recipe may refer to them."""
        return ()

    def obstacle(self, generator: Generator, style: ReplyStyle | None) -> str | None:
        """Why this reward cannot be computed in an environment, if it cannot."""
        return None

    def check_installed(self) -> None:
        """Raise InputError if a library is missing, so that planning says so and not a worker."""

    def remembering(self, new_replies: Iterable[Reply], notes: dict[str, Any]) -> Self:
        """This reward for a round, given the replies of those before. They are read on demand.

        `notes` starts empty and keeps what is put in it, and `news` has the replies since the last
        call with it. A resumed run starts again with empty notes and all replies.
        """
        return self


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
    """The reward for a perfect <observation>."""
    prediction: Weight = 0.5
    """The reward for a perfect <prediction>."""

    @property
    def components(self) -> Sequence[str]:
        return ("state_estimation", "prediction")

    def obstacle(self, generator: Generator, style: ReplyStyle | None) -> str | None:
        if not (style and style.describes_states):
            return "it needs `replies` with an observation or a prediction, as in world_modelling"
        if not (generator.can(HasFacts) and generator.can(HasState)):
            return "the environment has no facts to check a description against"
        return None

    def weight(self, description: Description) -> float:
        return getattr(self, description.component)


def descriptions_in(turn: PlayedTurn) -> Iterator[Description]:
    scene, style = turn.scene, turn.style
    assert isinstance(scene, HasFacts) and style and turn.after

    def described(component: str, text: str, state: str, *known: Sequence[Fact]) -> Description:
        """A barely visible thing joins the truth if the text places it correctly."""
        facts, terms = scene.facts(state), scene.terms
        description = Description(component, text, terms, style.representation, facts, *known)
        faint = [fact for fact in scene.unfiltered.facts(state) if fact not in facts]
        claims = description.claims() if faint else []
        named = [fact for fact in faint if any(agree(claim, fact, terms) for claim in claims)]
        return description._replace(truth=[*facts, *named])

    present = scene.facts(turn.seen[-1])
    if has_field(style.format, "observation"):
        yield described("state_estimation", turn.fields.observation, turn.seen[-1], present)
    if has_field(style.format, "prediction"):
        knowable = scene.foreseeable(turn.after, turn.seen)
        yield described("prediction", turn.fields.prediction, turn.after, knowable, present)
