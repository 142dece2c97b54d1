"""Why a move does what it does on a board, and why a box must be pushed from one side."""

from collections.abc import Iterator, Sequence

from worldloom.core.explanations import Claim, counted
from worldloom.generators.grids import DIRECTIONS, SIDES, Cell, beyond, cell_text
from worldloom.generators.sokoban import rules

_OPPOSITE = {"Left": "Right", "Right": "Left", "Up": "Down", "Down": "Up"}


def why_outcome(board: str, action: str) -> Claim:
    player, side = _player(board), SIDES[action]
    ahead, values = beyond(player, action), {"action": action, "player": player}
    if rules.BOX not in board:
        return Claim("solved", values, f"Every box is on a target, so {action} does nothing.")
    if _at(board, ahead) == rules.WALL:
        return Claim("wall", values, f"There is a wall {side} me, so {action} does nothing.")
    if _at(board, ahead) not in rules.BOXES:
        text = f"The cell {side} me is free, so {action} takes me to {cell_text(ahead)}."
        return Claim("step", values, text)
    behind = beyond(ahead, action)
    if obstacle := _obstacle(board, behind):
        text = f"The box {side} me has {obstacle} behind it, so {action} does nothing."
        return Claim("stuck", values, text)
    floor = "a target" if _at(board, behind) == rules.TARGET else "a free cell"
    text = (
        f"The box {side} me has {floor} behind it, so {action} pushes it to {cell_text(behind)}, "
        "and I take its place."
    )
    return Claim("push", values, text)


def why_chosen(board: str, plan: Sequence[str]) -> Iterator[Claim]:
    """Which box the plan pushes next, where it is going, and so where the player must stand."""
    pushes = [*_pushes(board, plan)]
    if not pushes:
        return
    moves, box, direction = pushes[0]
    end = box
    for _, pushed, action in pushes:
        end = beyond(end, action) if pushed == end else end
    place = "the target at " * (rules.cleared(_at(board, end)) == rules.TARGET) + cell_text(end)
    yield Claim(
        "destination", {"box": box, "end": end}, f"The box at {cell_text(box)} can go to {place}."
    )
    needed = [a for a in DIRECTIONS if _distance(beyond(box, a), end) < _distance(box, end)]
    for action in needed if direction not in needed else ():
        for side in (action, _OPPOSITE[action]):
            if obstacle := _obstacle(board, beyond(box, side)):
                text = (
                    f"With {obstacle} {SIDES[side]} it, it cannot be pushed {action.lower()} yet."
                )
                yield Claim("obstacle", {"box": box, "side": side}, text)
                break
    stand, way = beyond(box, direction, -1), direction.lower()
    aim = f"That lies further {way}" if direction in needed else f"It goes {way} first"
    distance = f"{counted(moves, 'move')} away" if moves else "where I am"
    text = (
        f"{aim}, and boxes cannot be pulled, so I must push from the cell "
        f"{SIDES[_OPPOSITE[direction]]} the box, which is {distance}."
    )
    yield Claim("push_from", {"box": box, "action": direction, "cell": stand, "moves": moves}, text)


def _pushes(board: str, plan: Sequence[str]) -> Iterator[tuple[int, Cell, str]]:
    """For each push: the moves before it, the box's cell, and the action."""
    for number, action in enumerate(plan):
        ahead, after = beyond(_player(board), action), rules.moved(board, action, _stride(board))
        if after != board and _at(board, ahead) in rules.BOXES:
            yield number, ahead, action
        board = after


def _obstacle(board: str, cell: Cell) -> str | None:
    symbol = _at(board, cell)
    return "a wall" if symbol == rules.WALL else "another box" if symbol in rules.BOXES else None


def _player(board: str) -> Cell:
    return divmod(max(map(board.find, rules.PLAYERS)), _stride(board))


def _at(board: str, cell: Cell) -> str:
    return board[cell[0] * _stride(board) + cell[1]]


def _stride(board: str) -> int:
    return board.index("\n") + 1


def _distance(first: Cell, second: Cell) -> int:
    return abs(first[0] - second[0]) + abs(first[1] - second[1])
