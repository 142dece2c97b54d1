"""Sokoban's symbols and its one rule, on boards that have a wall all round."""

from collections.abc import Iterable

from worldloom.generators.grids import DIRECTIONS

WALL, FLOOR, TARGET = "#", "_", "O"
BOX, BOX_ON_TARGET, PLAYER, PLAYER_ON_TARGET = "X", "√", "P", "S"
BOXES, PLAYERS = BOX + BOX_ON_TARGET, PLAYER + PLAYER_ON_TARGET

_WITH_BOX = {FLOOR: BOX, TARGET: BOX_ON_TARGET}
_WITH_PLAYER = {FLOOR: PLAYER, TARGET: PLAYER_ON_TARGET}
_BENEATH = {above: tile for on in (_WITH_BOX, _WITH_PLAYER) for tile, above in on.items()}
_CLEARING = str.maketrans(_BENEATH)


def cleared(board: str) -> str:
    return board.translate(_CLEARING)


def furnished(empty_board: str, player: int, boxes: Iterable[int]) -> str:
    cells = list(empty_board)
    cells[player] = _WITH_PLAYER[cells[player]]
    for box in boxes:
        cells[box] = _WITH_BOX[cells[box]]
    return "".join(cells)


def moved(board: str, action: str, stride: int) -> str:
    """The player steps ahead, pushing a box there if the cell beyond is free, or else stays."""
    rows, columns = DIRECTIONS[action]
    step = rows * stride + columns
    here = max(board.find(PLAYER), board.find(PLAYER_ON_TARGET))
    ahead = board[here + step]
    if ahead == WALL or (ahead in BOXES and board[here + 2 * step] not in _WITH_BOX):
        return board
    cells = list(board)
    if ahead in BOXES:
        cells[here + 2 * step] = _WITH_BOX[board[here + 2 * step]]
        ahead = _BENEATH[ahead]
    cells[here], cells[here + step] = _BENEATH[board[here]], _WITH_PLAYER[ahead]
    return "".join(cells)
