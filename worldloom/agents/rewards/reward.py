"""The contract of a reward that is paid beside the environment's own."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

from worldloom.agents.formats import Reply
from worldloom.agents.replies import ReplyStyle
from worldloom.core.environment import Generator, Scene
from worldloom.core.plugins import Plugin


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
    rewards: Mapping[str, float]  # by component; a turn's reward is their sum
    scores: Mapping[str, float] = {}  # stored beside them, and never paid


class Reward(Plugin):
    # Whether the same turn always earns the same, at no cost, so that `verify` can check it.
    replayable: ClassVar[bool] = True

    @abstractmethod
    def pay(self, turn: PlayedTurn) -> Earnings:
        """Raise if it cannot be worked out: the episode is then a fault, and has no reward."""

    @property
    def components(self) -> Sequence[str]:
        """The names that it pays under, so that a recipe may refer to them."""
        return ()

    def obstacle(self, environment: Generator, style: ReplyStyle | None) -> str | None:
        """Why this reward cannot be paid in an environment, if it cannot."""
        return None

    def check_installed(self) -> None:
        """Raise InputError if a library is missing, so that planning says so and not a worker."""

    def remembering(self, news: Iterable[Reply], notes: dict[str, Any]) -> Self:
        """This reward for a round, given the replies of those before. They are read on demand.

        `notes` starts empty and keeps what is put in it, and `news` has the replies since the last
        call with it. A resumed run starts again with empty notes and all replies.
        """
        return self
