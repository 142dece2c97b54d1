"""Solving a board, within a budget of positions."""

from typing import NamedTuple

import numpy as np

from worldloom.generators.grids import DIRECTIONS
from worldloom.generators.sokoban.rules import BOX, BOXES, PLAYERS, cleared
from worldloom.generators.sokoban.search import DEPTH, MOVE, PARENT, PLAYER, TARGET, grow_tree

MOVES = tuple(DIRECTIONS)  # by the search's number for each
_LONGEST = 5_000


class Solution(NamedTuple):
    moves: list[str] | None  # None if none was found
    is_certain: bool  # that no solution is shorter, or that there is none


def terrain_bytes(empty_board: str) -> np.ndarray:
    return np.frombuffer(bytearray(empty_board, "ascii"), np.uint8)


def solve(board: str, budget: int) -> Solution:
    if BOX not in board:
        return Solution([], is_certain=True)
    terrain, stride = terrain_bytes(cleared(board)), board.index("\n") + 1
    cells = [i for kind in (PLAYERS, BOXES) for i, symbol in enumerate(board) if symbol in kind]
    roots = np.array([cells], np.int32)
    tree, complete = grow_tree(terrain, stride, roots, False, _LONGEST, budget)
    row = tree[-1]
    if (terrain[row[PLAYER + 1 :]] != TARGET).any():
        return Solution(None, is_certain=bool(row[DEPTH] < complete == _LONGEST))
    moves = []
    while row[DEPTH]:
        moves.append(MOVES[row[MOVE]])
        row = tree[row[PARENT]]
    return Solution(moves[::-1], is_certain=len(moves) <= complete + 1)
