"""A room of walls and targets, and one episode in it."""

import random
from collections.abc import Iterator, Sequence

from worldloom.core.environment import Outcome
from worldloom.core.facts import Rubric
from worldloom.core.search import shortest_actions
from worldloom.core.settings import Json
from worldloom.generators.grids.world import GridEnvironment, GridScene
from worldloom.generators.sokoban import rules
from worldloom.generators.sokoban.rooms import CELLS, IS_SHORTEST, LENGTH, draw_starts
from worldloom.generators.sokoban.solver import MOVES, solve, terrain_bytes
from worldloom.generators.sokoban.tiles import TILES

MOVE_REWARD, BOX_REWARD, SOLVED_REWARD = -0.1, 1.0, 10.0
_PLAIN_MOVE = Outcome(MOVE_REWARD)
_WAY_BACK = 12  # the most moves in which the expert tries to rejoin a solution that it knows


class SokobanEnvironment(GridEnvironment):
    scene: "SokobanScene"

    def __init__(self, scene: "SokobanScene", instance: Json, seed: int) -> None:
        super().__init__(scene, instance, seed)
        self._loose = self.board.count(rules.BOX)
        self._plans: dict[str, list[str]] = {}  # what is left of known solutions, by board
        self._is_beyond_search = False

    def move(self, action: str) -> Outcome:
        self.board = rules.moved(self.board, action, self.scene.stride)
        before, self._loose = self._loose, self.board.count(rules.BOX)
        if self._loose == before:
            return _PLAIN_MOVE
        is_solved = not self._loose
        reward = MOVE_REWARD + BOX_REWARD * (before - self._loose) + SOLVED_REWARD * is_solved
        return Outcome(reward, ended=is_solved, success=is_solved)

    def solution(self) -> list[str]:
        """Empty if the boxes are stuck, or if the search gives up and no known way is near."""
        if not self._plans:
            stored = self.instance.get("solution")
            self._learn(self.scene.first_board(self.instance), stored or [])
        if self.board not in self._plans:
            self._learn(self.board, self._search() or self._way_back())
        return list(self._plans[self.board])

    def _learn(self, board: str, moves: list[str]) -> None:
        self._plans[board] = moves
        for done, move in enumerate(moves, start=1):
            board = rules.moved(board, move, self.scene.stride)
            self._plans[board] = moves[done:]

    def _search(self) -> list[str] | None:
        """A search that failed would fail again a move later, so it is not repeated."""
        if self._is_beyond_search:
            return None
        moves = solve(self.board, self.scene.settings.search).moves
        self._is_beyond_search = moves is None
        return moves

    def _way_back(self) -> list[str]:
        def successors(board: str) -> Iterator[tuple[str, str]]:
            return ((move, rules.moved(board, move, self.scene.stride)) for move in MOVES)

        def key(board: str) -> str:
            return "" if not board or self._plans.get(board) else board

        way = shortest_actions(self.board, "", _WAY_BACK, key, successors)
        if way is None:
            return []
        board = self.board
        for move in way:
            board = rules.moved(board, move, self.scene.stride)
        return way + self._plans[board]


class SokobanScene(GridScene):
    """The spec of a level from a file also has that `level`'s own start."""

    environment_class = SokobanEnvironment
    task = "Push every box onto a target."
    symbols = {
        rules.TARGET: frozenset({"target"}),
        rules.BOX: frozenset({"box"}),
        rules.BOX_ON_TARGET: frozenset({"box", "target"}),
        rules.PLAYER: frozenset({"player"}),
        rules.PLAYER_ON_TARGET: frozenset({"player", "target"}),
    }
    rubric = Rubric({"target": 0.5, "box": 0.5})
    floor = rules.FLOOR
    tiles = TILES
    text_legend = (
        "In the grid, P is you, # a wall, _ floor, O a target, X a box, √ a box on a target and "
        "S you on a target."
    )
    picture_legend = (
        "In the picture, you are the blue robot, dark bricks are walls and red frames are targets. "
        "Boxes are brown, and turn green on a target."
    )

    @property
    def rules(self) -> str:  # type: ignore[override]
        return (
            f"You are in a warehouse, seen from above. {self.legend} Left, Down, Right and Up move "
            "you by one cell. Walking into a box pushes it, if the cell beyond it is free; boxes "
            "cannot be pulled. A blocked move does nothing. All movement ends once every box is on "
            "a target."
        )

    def draw_instances(self, rng: random.Random, count: int) -> list[Json]:
        if "level" not in self.spec:
            return self._drawn(rng, count)
        level = self.spec["level"]
        moves, is_certain = solve(self.first_board(level), self.settings.search)
        own = level | {"solution": moves, "shortest": bool(moves) and is_certain}
        drawn = self._drawn(rng, count) if count > 1 else []
        others = [other for other in drawn if self.first_board(other) != self.first_board(level)]
        return [own, *others][:count]

    def outcomes(self, state: str, action: str) -> Sequence[tuple[str, float]]:
        if rules.BOX not in state:
            return ()
        # A state's text is a board too, whose rows end in two characters, so it needs no parsing.
        return ((rules.moved(state, action, self.stride + 1), 1.0),)

    def first_board(self, instance: Json) -> str:
        player, *boxes = (r * self.stride + c for r, c in (instance["player"], *instance["boxes"]))
        return rules.furnished(self.empty_board, player, boxes)

    def instance_at(self, board: str) -> Json:
        (player,), boxes = self.cells_with("player", board), self.cells_with("box", board)
        return {"player": [*player], "boxes": [[*box] for box in boxes]}

    def _drawn(self, rng: random.Random, count: int) -> list[Json]:
        lengths, stride = self.settings.solution, self.stride
        terrain, budget = terrain_bytes(self.empty_board), self.settings.search
        starts, _ = draw_starts(
            terrain, stride, lengths.min, lengths.max, count, budget, rng.getrandbits(63)
        )
        moves = starts.shape[1] - lengths.max  # the column of the first
        return [
            {
                "player": [*divmod(start[CELLS], stride)],
                "boxes": [[*divmod(box, stride)] for box in sorted(start[CELLS + 1 : moves])],
                "solution": [MOVES[move] for move in start[moves : moves + start[LENGTH]]],
                "shortest": bool(start[IS_SHORTEST]),
            }
            for start in starts.tolist()
        ]
