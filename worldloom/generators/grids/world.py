"""A grid world's settings, scene and episode. A state is a board: a line of symbols per row."""

import functools
import json
from abc import abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from typing import Annotated, ClassVar

from pydantic import Field

from worldloom.core.abilities import Dynamics, Goals, HasExpert, HasFacts, HasState, Mirrors, Spot
from worldloom.core.environment import FormatRewards, Outcome
from worldloom.core.explanations import Explains
from worldloom.core.facts import Axis, Board, Fact, Rubric, Terms
from worldloom.core.observations import Drawing, Observation, joined
from worldloom.core.scene_files import SceneFiles
from worldloom.core.settings import Json, Settings
from worldloom.generators.graded import GradedGenerator
from worldloom.generators.grids import DIRECTIONS, Cell
from worldloom.generators.grids.tiles import Tiles

PLAYER = "player"
_AXES = (Axis("row", "above", "below"), Axis("column", "left of", "right of"))
_GOAL_TASK = "Make the board the same as the goal board that you are shown first."
_DETOUR = 8  # actions that a path back to a goal may take beyond the task's own


class MalformedTurnCosts(FormatRewards):
    """Rewards for the form of replies."""

    malformed: float = -0.1
    """The reward for each malformed turn."""


class GridImage(Settings):
    size: Annotated[int, Field(ge=32, le=2048)] = 256
    """Pixels along the longer side, rounded down to whole tiles of at least 8."""


class GridGenerator(GradedGenerator):
    turns_per_task: ClassVar[int] = 20_000

    image: GridImage = GridImage()
    format_rewards: MalformedTurnCosts = MalformedTurnCosts()

    def solution_length(self, instance: Json) -> int | None:
        return instance.get("distance") or len(instance.get("solution") or ()) or None


def state_of(board: str) -> str:
    # As json.dumps would write it, since no symbol needs escaping, at a tenth of the cost.
    return '{"board": "' + board.replace("\n", "\\n") + '"}'


def board_of(state: str) -> str:
    return json.loads(state)["board"]


class GridEnvironment(HasState, HasExpert):
    """An instance with a `goal` asks for that board, in place of the world's own task."""

    scene: "GridScene"

    def __init__(self, scene: "GridScene", instance: Json, seed: int) -> None:
        super().__init__(scene, instance, seed)
        self.board = scene.first_board(instance)
        self._goal: str | None = instance.get("goal")

    @abstractmethod
    def move(self, action: str) -> Outcome:
        """Change the board, and judge the move by the world's own task."""

    @abstractmethod
    def solution(self) -> list[str]:
        """The expert's actions for the world's own task."""

    @property
    def task(self) -> str:
        return _GOAL_TASK if self._goal else self.scene.task

    def opening(self) -> Observation:
        if self._goal is None:
            return self.observe()
        goal = self.scene.view(self._goal)
        return joined("Goal board:", goal, "Your board:", self.observe(), separator="\n")

    def observe(self) -> Observation:
        return self.scene.view(self.board)

    def state(self) -> str:
        return state_of(self.board)

    def step(self, action: str) -> Outcome:
        outcome = self.move(action)
        if self._goal is None:
            return outcome
        arrived = self.board == self._goal
        return Outcome(float(arrived), ended=arrived or outcome.ended, success=arrived)

    def expert_actions(self) -> list[str]:
        if self._goal is None:
            return self.solution()
        limit = self.instance["distance"] + _DETOUR
        return self.scene.shortest(self.state(), state_of(self._goal), limit) or []


class GridScene(Dynamics, HasFacts, Goals, Mirrors, Explains):
    """Its spec has the `terrain`: the rows of the board with nothing on them that can move."""

    actions = tuple(DIRECTIONS)
    mirrored_actions = (("Left", "Right"),)
    symbols: ClassVar[Mapping[str, frozenset[str]]]  # all but the background's
    rubric: ClassVar[Rubric]
    floor: ClassVar[str]
    tiles: ClassVar[Tiles]
    text_legend: ClassVar[str]
    picture_legend: ClassVar[str]

    def __init__(
        self, settings: GridGenerator, id: str, spec: Json, files: SceneFiles | None = None
    ) -> None:
        super().__init__(settings, id, spec, files)
        self.terrain: Sequence[str] = spec["terrain"]
        self.empty_board = "\n".join(self.terrain)
        self.stride = len(self.terrain[0]) + 1  # from a cell of a board to the one below
        self._is_text = settings.observation == "text"

    @abstractmethod
    def first_board(self, instance: Json) -> str: ...

    @abstractmethod
    def instance_at(self, board: str) -> Json:
        """The least that `first_board` needs to give this board."""

    @property
    def legend(self) -> str:
        """How to read what is shown."""
        legends = {"image": self.picture_legend, "text": self.text_legend}
        return legends.get(self.settings.observation) or " ".join(legends.values())

    @functools.cached_property
    def terms(self) -> Terms:  # type: ignore[override]
        cleared = str.maketrans(dict.fromkeys(self.symbols, self.floor))
        background = [row.translate(cleared) for row in self.terrain]
        board = Board(background, self.symbols)
        return Terms(_AXES, "cell/cells", PLAYER, board=board, rubric=self.rubric)

    def facts(self, state: str) -> list[Fact]:
        facts = [
            Fact(thing, divmod(index, self.stride))
            for index, symbol in enumerate(board_of(state))
            for thing in self.symbols.get(symbol, ())
        ]
        return sorted(facts, key=lambda fact: (fact.thing != PLAYER, fact))

    def cells_with(self, thing: str, board: str) -> list[Cell]:
        holds = {symbol for symbol, things in self.symbols.items() if thing in things}
        return [divmod(i, self.stride) for i, symbol in enumerate(board) if symbol in holds]

    def show(self, state: str) -> Observation:
        return self.view(board_of(state))

    def view(self, board: str) -> Observation:
        if self._is_text:  # spares text rollouts the image's key and closure
            return Observation(board)
        size = self.settings.image.size
        return self.settings.shown(
            board, state_of(board), lambda: Drawing(self.tiles.picture(board, size))
        )

    def goal_key(self, instance: Json) -> Hashable:
        return instance.get("goal")

    def map(self) -> Observation:
        return Observation(self.empty_board)

    def spot(self, state: str) -> Spot:
        ((row, column),) = self.cells_with(PLAYER, board_of(state))
        return Spot((column + 0.5) / len(self.terrain[0]), (row + 0.5) / len(self.terrain))

    def instance_between(self, start: str, goal: str, actions: Sequence[str]) -> Json | None:
        if start == goal:
            return None
        task = {"goal": board_of(goal), "distance": len(actions)}
        return self.instance_at(board_of(start)) | task
