"""What an environment or scene may be able to do beyond the contract. Inherit those that fit.

A state is JSON text that says all about a moment that the scene does not.
"""

import json
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from worldloom.core.environment import Environment, Outcome, Scene
from worldloom.core.facts import Fact, Terms
from worldloom.core.observations import Observation
from worldloom.core.search import shortest_actions
from worldloom.core.settings import Json

if TYPE_CHECKING:
    import pyarrow as pa


class HasState(Environment):
    """Gives episodes a graph."""

    @abstractmethod
    def state(self) -> str: ...


class HasExpert(Environment):
    @abstractmethod
    def expert_actions(self) -> list[str]:
        """Actions that lead from here to success, any answer aside, or the first of them."""


class Answers(Environment):
    """Lets scripted agents finish a task that ends with an answer."""

    @abstractmethod
    def answer_here(self) -> str | None:
        """The answer of an agent that takes the present state for the goal, if one is asked for."""


class KeepsRecords(Environment):
    """Its steps do what a replay must not do again, such as running the agent's code."""

    @abstractmethod
    def record(self) -> str:
        """What came of that in the last step. It is stored with the turn."""

    @abstractmethod
    def replay(self, action: str, record: str) -> Outcome:
        """In place of `step`. The record is stored data, so check it as you would an action."""


class Spot(NamedTuple):
    """A place on a scene's map, in shares of its width and height from the top left corner."""

    x: float
    y: float
    heading: float | None = None  # degrees clockwise from up


class ShowsStates(Scene):
    """A scene that can show any state, with no episode."""

    @abstractmethod
    def show(self, state: str) -> Observation:
        """A state as it looks, with nothing that would give away an answer, such as a pose."""

    def overview(self) -> Observation:
        """What helps with any question about this scene, such as a map."""
        return Observation("")


class HasFacts(ShowsStates):
    """A scene that knows the truth about its states, for world-model labels and rewards."""

    terms: Terms

    @abstractmethod
    def facts(self, state: str) -> Sequence[Fact]:
        """What `show(state)` lets an agent know, and no more, in the order to be told."""

    def foreseeable(self, state: str, seen: Sequence[str]) -> Sequence[Fact]:
        """The facts of a state that could be predicted by an agent who was shown only `seen`.

        A scene that shows only a part of itself leaves out the things that were not in view.
        """
        return self.facts(state)


class Pages(ShowsStates):
    """A scene whose states are pages. Where an action leads is known only from episodes."""

    @abstractmethod
    def address(self, state: str) -> str:
        """States that share one are the same page, scrolled or filled in."""

    @abstractmethod
    def page_text(self, state: str) -> str:
        """A state in words, however agents are shown it."""

    @abstractmethod
    def task_to_reach(self, state: str) -> str: ...

    @abstractmethod
    def uses_history(self, action: str) -> bool:
        """Whether an action's effect depends on the way by which the page was reached."""


class Dynamics(ShowsStates):
    """A scene that can be stepped at any state: the source of labels for its graph."""

    @abstractmethod
    def outcomes(self, state: str, action: str) -> Sequence[tuple[str, float]]:
        """The possible next states and their chances, likeliest first; none in a final state."""

    def actions_at(self, state: str) -> Sequence[str]:
        """The actions worth trying in a state: for those with arguments, a few sensible ones."""
        return self.actions

    def map(self) -> Observation:
        """What the report draws the graph on: one picture, or a grid of characters."""
        return self.overview()

    def spot(self, state: str) -> Spot | None:
        """Where a state lies on the `map`. Without it, the report lays the graph out by itself."""
        return None

    def separation(self, first: str, second: str) -> float:
        """How far apart two states are. At 1 or less, either would pass for the other."""
        return 0.0 if self.key(first) == self.key(second) else 2.0

    def adopt_state(self, logged: Json) -> str:
        """A state from an imported log, as this scene takes it up. Raises if it can be none."""
        state = json.dumps(logged, ensure_ascii=False)
        self.show(state)
        for action in self.actions[:1]:
            self.outcomes(state, action)
        return state

    def agrees(self, state: str, logged: Json) -> bool:
        """Whether a log's record, which may be rounded, is one of this state."""
        return self.key(state) == self.key(self.adopt_state(logged))

    def regions(self, state: str) -> Sequence[Hashable]:
        """Neighbourhoods, narrowest first, within which states tend to look alike."""
        return ()

    def hints(self, state: str) -> Sequence[Hashable]:
        """What an episode's text says of a state that makes some next actions likelier."""
        return ()

    def appeal(self, state: str) -> float:
        """From 0 to 1: how much a state is like those that tasks are made of."""
        return 1.0

    def coverage(self, states: "pa.Array") -> float | None:
        """The share of the scene that these states cover, where that has a meaning."""
        return None

    def shortest(self, start: str, goal: str, limit: int) -> list[str] | None:
        """The fewest actions that lead exactly to `goal`, if `limit` or fewer do."""

        def successors(state: str) -> Iterator[tuple[str, str]]:
            for action in self.actions:
                for after, _ in self.outcomes(state, action):
                    yield action, after

        return shortest_actions(start, goal, limit, self.key, successors)

    def links(self, states: "pa.Array") -> np.ndarray:
        """Rows of (source, action, target) positions for each certain step between the states."""
        listed = states.to_pylist()
        position = {self.key(state): i for i, state in enumerate(listed)}
        found = []
        for source, state in enumerate(listed):
            for number, action in enumerate(self.actions):
                outcomes = self.outcomes(state, action)
                if len(outcomes) == 1 and (key := self.key(outcomes[0][0])) in position:
                    found.append((source, number, position[key]))
        return np.array(found, dtype=np.int64).reshape(-1, 3)

    def distribution(self, state: str, actions: Sequence[str]) -> dict[str, float]:
        """Where a list of actions may end. Those after a final state are not carried out."""
        chances = {state: 1.0}
        for action in actions:
            following: dict[str, float] = defaultdict(float)
            for before, chance in chances.items():
                for after, odds in self.outcomes(before, action) or [(before, 1.0)]:
                    following[after] += chance * odds
            chances = following
        return chances


class Goals(ABC):
    """A scene in which any state can be made the goal of a task.

    An opening that shows its goal shows that first, and then the present state.
    """

    @abstractmethod
    def instance_between(self, start: str, goal: str, actions: Sequence[str]) -> Json | None:
        """The task that `actions` solve, or None if it would be solved before it began."""


class Offsets(ABC):
    """A scene that can say where a goal lies. That is a target for training, and never an input."""

    # One for each number of an offset: -1 if it counts to the right or clockwise, or else 1.
    offset_signs: ClassVar[Sequence[int]]

    @abstractmethod
    def goal_of(self, instance: Json) -> str:
        """The state that a task asks for."""

    @abstractmethod
    def offset(self, state: str, goal: str) -> Sequence[float]:
        """The goal as seen from a state, in numbers that one action changes by about 1."""


class Mirrors:
    """A scene that is as good a scene when all that it shows is flipped from left to right."""

    mirrored_actions: ClassVar[Sequence[tuple[str, str]]]  # the pairs that then change places


class Places(ABC):
    """A scene whose states are viewpoints, so that one can be worked out from others."""

    @abstractmethod
    def share_seen(self, target: str, others: Sequence[str]) -> float:
        """The part of the target's picture that shows surfaces which the others show too."""

    @abstractmethod
    def describe(self, state: str) -> Observation:
        """A state's picture together with where it was taken."""

    @abstractmethod
    def answer_for(self, state: str) -> str:
        """The answer that names a state."""


class HasSwitches(ABC):
    """A generator with aids whose effects `evaluate` measures, on the same instances and seeds.

    So its scenes and instances must not depend on them.
    """

    @abstractmethod
    def switches(self) -> Mapping[str, tuple[Json, Json]]:
        """By each switch's name, the recipe keys that turn it off and those that turn it on."""
