"""Optional abilities beyond the environment contract. Inherit those that fit.

Each docstring says whether an environment, a scene or a generator inherits the ability. A *state*
is JSON text that holds everything about a moment that the scene does not fix. `Pages`,
`Explains` and the abilities of cameras have modules of their own.
"""

import json
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

import numpy as np

from worldloom.core.environment import Environment, Outcome, Scene
from worldloom.core.facts import Fact, Terms
from worldloom.core.observations import Observation
from worldloom.core.search import shortest_actions
from worldloom.core.settings import Json

if TYPE_CHECKING:
    import pyarrow as pa

ORDINARY = 0.5  # the least `appeal` of a state that suits a goal, an option or a step of a path


class HasState(Environment):
    """For an environment: it reports its state, which gives its episodes a graph.

    Implement `state`. Each distinct `Scene.key` of a state becomes a node.
    """

    @abstractmethod
    def state(self) -> str:
        """The current state as JSON text. It is read after the start and after every step."""


class HasExpert(Environment):
    """For an environment: it can solve its task, which enables the `expert` agent.

    Implement `expert_actions`. It must work from any state that an episode reaches.
    """

    @abstractmethod
    def expert_actions(self) -> list[str]:
        """Actions from the current state to success, or the first of them, without any answer."""


class Answers(Environment):
    """For an environment whose task ends with `answer(...)`: lets scripted agents finish it.

    Implement `answer_here`.
    """

    @abstractmethod
    def answer_here(self) -> str | None:
        """The answer that names the current state as the goal, or None if none is expected."""


class KeepsRecords(Environment):
    """For an environment whose steps must not run again in a replay, such as the agent's code.

    Implement `record` and `replay`. Verification then calls `replay` in place of `step`.
    """

    @abstractmethod
    def record(self) -> str:
        """All that `replay` needs to reproduce the last step. It is stored with the turn."""

    @abstractmethod
    def replay(self, action: str, record: str) -> Outcome:
        """Reproduce a step from its record, which is stored data: validate it like an action."""


class Spot(NamedTuple):
    """What `Dynamics.spot` returns: a position on a scene's map.

    `x` and `y` are fractions of the map's width and height, from its top left corner.
    """

    x: float
    y: float
    heading: float | None = None  # degrees clockwise from up


class ShowsStates(Scene):
    """For a scene: it can show any state, with no episode. The base of the next abilities."""

    @abstractmethod
    def show(self, state: str) -> Observation:
        """A state's observation, without anything that would leak an answer, such as a pose."""

    def overview(self) -> Observation:
        """Context for every question about this scene, such as a map. By default there is none."""
        return Observation("")


class HasFacts(ShowsStates):
    """For a scene: it knows the ground truth of its states, for world-model labels and rewards.

    Set `terms`, and implement `show` and `facts`. Override `foreseeable` if the scene is only
    partly observable, and `unfiltered` if `facts` leaves out what is hard to see.
    """

    terms: Terms

    @abstractmethod
    def facts(self, state: str) -> Sequence[Fact]:
        """The facts that `show(state)` clearly reveals, and no others, in the order to write."""

    def foreseeable(self, state: str, seen: Sequence[str]) -> Sequence[Fact]:
        """The facts of a state that an agent could predict after observing only `seen`.

        A partly observable scene leaves out the things that were never in view.
        """
        return self.facts(state)

    def facts_in_image(self, state: str) -> Sequence[Fact]:
        """The facts that a state's image reveals by itself, if the text beside it tells more."""
        return self.facts(state)

    @property
    def unfiltered(self) -> Self:
        """This scene, with facts about barely visible things too.

        No label asks for these facts, but a reply that states one is not wrong.
        """
        return self


class HasPoses(ShowsStates):
    """For a scene: it gives its states as numbers, which enables the `lerobot` export."""

    @abstractmethod
    def poses(self, state: str) -> Mapping[str, float]:
        """The pose of the camera, or of what moves, as named numbers."""


class Transitions(ShowsStates):
    """The transition function of `Dynamics`, from which its other hooks get their defaults."""

    @abstractmethod
    def outcomes(self, state: str, action: str) -> Sequence[tuple[str, float]]:
        """The next states and their probabilities, likeliest first; empty in a final state."""


class MapHooks(ShowsStates):
    """The hooks of `Dynamics` that the report calls, to plot the graph on a map."""

    def map(self) -> Observation:
        """The background of the plot: one image, or a grid of characters."""
        return self.overview()

    def spot(self, state: str) -> Spot | None:
        """A state's position on the `map`. With None, the report computes a layout of its own."""
        return None


class ImportHooks(Transitions):
    """The hooks of `Dynamics` that the importer calls, to match logged states to the scene's."""

    def adopt_state(self, logged: Json) -> str:
        """Convert a logged state to one of this scene's. Raises an error if it is invalid."""
        state = json.dumps(logged, ensure_ascii=False)
        self.show(state)
        for action in self.actions[:1]:
            self.outcomes(state, action)
        return state

    def agrees(self, state: str, logged: Json) -> bool:
        """Whether a logged state is this state. Override it if logs round their numbers."""
        return self.key(state) == self.key(self.adopt_state(logged))


class ExplorerHooks(Scene):
    """The hooks of `Dynamics` that explorers such as `frontier` call, to choose where to go."""

    def actions_at(self, state: str) -> Sequence[str]:
        """The actions worth trying in a state. Override it if actions take arguments."""
        return self.actions

    def regions(self, state: str) -> Sequence[Hashable]:
        """Keys of the regions that hold a state, narrowest first. States in one look alike."""
        return ()

    def appeal(self, state: str) -> float:
        """From 0 to 1: how typical a state is of the starts and goals of tasks.

        A state of 1 may be the start of a question, and one below `ORDINARY` is odd anywhere in
        it. Explorers prefer typical states.
        """
        return 1.0


class DatasetHooks(Scene):
    """The hooks of `Dynamics` that datasets call, to keep questions unambiguous and fair."""

    def separation(self, first: str, second: str) -> float:
        """How different two states are. At 1 or less, they count as indistinguishable."""
        return 0.0 if self.key(first) == self.key(second) else 2.0

    def posture(self, state: str) -> Hashable:
        """What a state's image shows by itself of the actions before it, such as a camera's tilt.

        The options of `view_to_path` agree in it, so that no single image tells the answer.
        """
        return None

    def hints(self, state: str) -> Sequence[Hashable]:
        """Features of a state that an episode's text reveals and that predict the next action.

        `view_planning` balances its distractors over them, so that text does not leak the answer.
        """
        return ()


class GraphHooks(Transitions):
    """The hooks of `Dynamics` that label the graph with edges, paths and coverage.

    `shortest`, `links` and `distribution` are derived from `outcomes`. Override them for speed.
    """

    def shortest(self, start: str, goal: str, limit: int) -> list[str] | None:
        """The fewest actions that lead exactly to `goal`, if `limit` or fewer do."""

        def successors(state: str) -> Iterator[tuple[str, str]]:
            for action in self.actions:
                for after, _ in self.outcomes(state, action):
                    yield action, after

        return shortest_actions(start, goal, limit, self.key, successors)

    def shortest_near(self, start: str, goal: str, limit: int) -> list[str] | None:
        """The fewest actions, up to `limit`, that end in a state which could pass for `goal`.

        Override it if distinct states can look alike. A path is a label only if this is as long.
        """
        return self.shortest(start, goal, limit)

    def links(self, states: "pa.Array") -> np.ndarray:
        """Rows of (source, action, target) indices: the deterministic steps among the states."""
        texts = states.to_pylist()
        position = {self.key(state): i for i, state in enumerate(texts)}
        rows = []
        for source, state in enumerate(texts):
            for number, action in enumerate(self.actions):
                outcomes = self.outcomes(state, action)
                if len(outcomes) == 1 and (key := self.key(outcomes[0][0])) in position:
                    rows.append((source, number, position[key]))
        return np.array(rows, dtype=np.int64).reshape(-1, 3)

    def distribution(self, state: str, actions: Sequence[str]) -> dict[str, float]:
        """The probability of each end state of a list of actions, which stops at a final state."""
        probabilities = {state: 1.0}
        for action in actions:
            following: dict[str, float] = defaultdict(float)
            for before, so_far in probabilities.items():
                for after, probability in self.outcomes(before, action) or [(before, 1.0)]:
                    following[after] += so_far * probability
            probabilities = following
        return probabilities

    def coverage(self, states: "pa.Array") -> float | None:
        """The fraction of the scene that these states cover, or None if that is not defined."""
        return None


class Dynamics(MapHooks, ImportHooks, GraphHooks, ExplorerHooks, DatasetHooks):
    """For a scene: it can be stepped from any state, which gives its graph exact labels.

    Implement `show` and `outcomes`. All other hooks are optional, and are grouped by their caller:

    - the report: `map`, `spot`
    - the importer: `adopt_state`, `agrees`
    - graph labels: `shortest`, `shortest_near`, `links`, `distribution`, `coverage`
    - explorers: `actions_at`, `regions`, `appeal`
    - datasets: `separation`, `posture`, `hints`
    """


class Goals(ABC):
    """For a scene: any state can be made the goal of a task, as hindsight relabelling needs.

    Implement `instance_between`. An opening observation that shows the goal must show the goal
    first and the current state second. Override `look_around` if a goal may be out of sight, so
    that dialogues search for it.
    """

    @abstractmethod
    def instance_between(self, start: str, goal: str, actions: Sequence[str]) -> Json | None:
        """The instance that `actions` solve, or None if it would already be solved at `start`."""

    def look_around(self, start: str) -> Sequence[Sequence[str]]:
        """The actions of each turn of a search from `start`. By default there is no search.

        A search is not told its goal, and may use nothing that the agent has not seen.
        """
        return ()

    def goal_in_view(self, state: str, instance: Json) -> bool | None:
        """Whether a state shows the goal. With None, its overlap with the goal's view decides."""
        return None


class Offsets(ABC):
    """For a scene: it can locate a goal, as a training target for the small policy.

    Set `offset_signs`, and implement `goal_of` and `offset`. Offsets are never an input.
    """

    # One for each number of an offset: -1 if it counts to the right or clockwise, or else 1.
    offset_signs: ClassVar[Sequence[int]]

    @abstractmethod
    def goal_of(self, instance: Json) -> str:
        """The goal state of an instance."""

    @abstractmethod
    def offset(self, state: str, goal: str) -> Sequence[float]:
        """The goal relative to a state, scaled so that one action changes a number by about 1."""


class Mirrors:
    """For a scene that stays valid when its images are flipped from left to right.

    Set `mirrored_actions`. The small policy's trainer then augments its data by flipping.
    """

    mirrored_actions: ClassVar[Sequence[tuple[str, str]]]  # the pairs that swap when flipped


class Windows(Scene):
    """For a scene: each observation starts with a square of symbols, the agent's surroundings.

    Set `window_symbols`, and implement `window_size`. The small policy then has a memory.
    """

    window_symbols: ClassVar[str]

    @property
    @abstractmethod
    def window_size(self) -> int:
        """The symbols along each side."""


class HasSwitches(ABC):
    """For a generator: it has optional aids, whose effects `evaluate` measures.

    Implement `switches`. Each switch is compared on the same instances and seeds, so scenes and
    instances must not depend on the switches.
    """

    @abstractmethod
    def switches(self) -> Mapping[str, tuple[Json, Json]]:
        """By each switch's name, the recipe keys that turn it off and those that turn it on."""
