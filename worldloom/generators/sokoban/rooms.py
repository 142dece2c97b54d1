"""Random rooms, and starts in them found by pulling the boxes off their targets."""

import numpy as np

from worldloom.core.util.compiled import compiled
from worldloom.generators.sokoban.search import (
    DEPTH,
    FLOOR,
    LINE_END,
    MOVE,
    PARENT,
    PLAYER,
    TARGET,
    WALL,
    can_pull,
    fewest_moves,
    grow_tree,
    loose_boxes,
    pushes_to_target,
    scrambled,
    steps,
)

# The columns of a start. The player's and the boxes' cells follow, and then the solution's moves.
LENGTH, IS_SHORTEST, CELLS = range(3)

_MOVES_PER_BOX = 6  # about what it takes to walk to a box and push it a little way


@compiled
def carve_room(rows: int, columns: int, floor: int, boxes: int, seed: int) -> np.ndarray:
    """A terrain of `floor` connected cells and `boxes` targets; empty if the targets do not fit."""
    dice, stride = np.full(1, seed, np.uint64), columns + 1
    terrain = np.full(rows * stride - 1, WALL, np.uint8)
    terrain[columns::stride] = LINE_END
    cell = (1 + _roll(dice, rows - 2)) * stride + 1 + _roll(dice, columns - 2)
    heading, dug = _roll(dice, 4), 0
    while dug < floor:
        # The digger keeps its heading for a while, and widens half of its way into open space.
        aside = cell + steps(stride)[(heading + 1) % 4] * _roll(dice, 2)
        for spot in (cell, aside):
            if dug < floor and _is_inside(spot, rows, columns) and terrain[spot] == WALL:
                terrain[spot] = FLOOR
                dug += 1
        ahead = cell + steps(stride)[heading]
        if _is_inside(ahead, rows, columns):
            cell = ahead
        if cell != ahead or _roll(dice, 3) == 0:
            heading = _roll(dice, 4)

    sites, count = np.empty(floor, np.int64), 0  # the cells that a box could be pushed into
    for cell in range(len(terrain)):
        for step in steps(stride):
            if terrain[cell] == FLOOR and can_pull(terrain, cell, step):
                sites[count] = cell
                count += 1
                break
    if count < boxes:
        return terrain[:0]
    for left in range(count, count - boxes, -1):
        chosen = _roll(dice, left)
        terrain[sites[chosen]] = TARGET
        sites[chosen] = sites[left - 1]
    return terrain


@compiled
def draw_starts(
    terrain: np.ndarray, stride: int, fewest: int, most: int, count: int, budget: int, seed: int
) -> tuple[np.ndarray, int]:
    """Up to `count` starts, a row each, and the number of positions that were searched.

    A start's shortest solution has from `fewest` to `most` moves, and each length is as likely as
    any other that the room has. As many boxes as `most` leaves time for are off their targets.
    """
    roots, pushes = _solved_positions(terrain), pushes_to_target(terrain, stride)
    tree, complete = grow_tree(terrain, stride, roots, np.bool_(True), most, budget)
    cells = roots.shape[1]
    loose = max(1, min(cells - 1, most // _MOVES_PER_BOX))

    fit, sizes, fit_count = np.empty(len(tree), np.int64), np.zeros(most + 1, np.int64), 0
    for row in range(len(tree)):
        depth = tree[row, DEPTH]
        if depth < fewest or loose_boxes(tree, row, pushes) < loose:
            continue
        # Below the complete depths, a position may have a shorter solution than the one found.
        if complete + 1 >= fewest or fewest_moves(tree, row, pushes, stride) >= fewest:
            fit[fit_count] = row
            sizes[depth] += 1
            fit_count += 1

    dice, ends = np.full(1, seed, np.uint64), np.cumsum(sizes)
    starts = np.zeros((min(count, fit_count), CELLS + cells + most), np.int32)
    for start in starts:
        length = 0
        while sizes[length] == 0:
            length = fewest + _roll(dice, most - fewest + 1)
        first = ends[length] - sizes[length]
        chosen = first + _roll(dice, sizes[length])
        row, fit[chosen] = fit[chosen], fit[first]
        sizes[length] -= 1
        start[LENGTH] = length
        start[IS_SHORTEST] = length <= max(complete + 1, fewest_moves(tree, row, pushes, stride))
        for column in range(cells):
            start[CELLS + column] = tree[row, PLAYER + column]
        for number in range(length):
            start[CELLS + cells + number], row = tree[row, MOVE], tree[row, PARENT]
    return starts, len(tree)


@compiled
def _solved_positions(terrain: np.ndarray) -> np.ndarray:
    floor, targets = np.flatnonzero(terrain == FLOOR), np.flatnonzero(terrain == TARGET)
    positions = np.empty((len(floor), 1 + len(targets)), np.int32)
    for row, player in enumerate(floor):
        positions[row, 0] = player
        for column, target in enumerate(targets):
            positions[row, 1 + column] = target
    return positions


@compiled
def _is_inside(cell: int, rows: int, columns: int) -> bool:
    row, column = divmod(cell, columns + 1)
    return 0 < row < rows - 1 and 0 < column < columns - 1


@compiled
def _roll(dice: np.ndarray, sides: int) -> int:
    """SplitMix64, since Numba's own generator is global."""
    dice[0] += np.uint64(0x9E3779B97F4A7C15)
    return np.int64(scrambled(dice[0]) % np.uint64(sides))  # type: ignore[return-value]
