"""One episode of Sokoban, and its expert."""

from collections.abc import Iterator

from worldloom.core.environment import Outcome
from worldloom.core.search import shortest_actions
from worldloom.core.settings import Json
from worldloom.generators.grids.world import GridEnvironment
from worldloom.generators.sokoban import rules
from worldloom.generators.sokoban.scene import SokobanScene
from worldloom.generators.sokoban.solver import MOVES, solve

MOVE_REWARD, BOX_REWARD, SOLVED_REWARD = -0.1, 1.0, 10.0
_PLAIN_MOVE = Outcome(MOVE_REWARD)
_REJOIN_MOVES = 12  # the most moves in which the expert tries to rejoin a solution that it knows


class SokobanEnvironment(GridEnvironment):
    scene: SokobanScene

    def __init__(self, scene: SokobanScene, instance: Json, seed: int) -> None:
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
        """Empty if the boxes are stuck, or if the search gives up and no known plan is near."""
        if not self._plans:
            stored = self.instance.get("solution")
            self._cache_plan(self.scene.first_board(self.instance), stored or [])
        if self.board not in self._plans:
            self._cache_plan(self.board, self._search() or self._path_to_known_plan())
        return list(self._plans[self.board])

    def _cache_plan(self, board: str, moves: list[str]) -> None:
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

    def _path_to_known_plan(self) -> list[str]:
        def successors(board: str) -> Iterator[tuple[str, str]]:
            return ((move, rules.moved(board, move, self.scene.stride)) for move in MOVES)

        def key(board: str) -> str:
            return "" if not board or self._plans.get(board) else board

        path = shortest_actions(self.board, "", _REJOIN_MOVES, key, successors)
        if path is None:
            return []
        board = self.board
        for move in path:
            board = rules.moved(board, move, self.scene.stride)
        return path + self._plans[board]
