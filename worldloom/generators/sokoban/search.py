"""A bounded breadth-first search, forwards by pushing or backwards by pulling.

A terrain is the bytes of an empty board, so a cell is an index into the board's text. Once half of
its budget is spent, the search follows only the most promising positions of each depth: what it
finds after that is still a solution, but perhaps not the shortest.
"""

import numpy as np

from worldloom.core.util.compiled import compiled

WALL, FLOOR, TARGET, LINE_END = b"#_O\n"
# The columns of a tree. MOVE, as a number in DIRECTIONS, is the move between a row and its parent.
PARENT, MOVE, DEPTH, PLAYER, BOXES = range(5)
STUCK = 10_000  # the pushes from a cell that has no way to a target

_EXPECTED_DEPTH = 200  # of a solution that is too deep for a full search
_LOOSE_BOX = 8  # in moves: the weight of a box that is off its target, in ranking positions

# For functions that make no array. Counting references to their arguments is most of their cost.
_inner = compiled(_nrt=False)


@compiled
def grow_tree(
    terrain: np.ndarray, stride: int, roots: np.ndarray, pulling: bool, deepest: int, budget: int
) -> tuple[np.ndarray, int]:
    """The positions found, in order of depth, and the depth down to which none is missing.

    `roots` has rows of the player's and the boxes' cells. Pushing stops at a solved position.
    """
    boxes, pushes = roots.shape[1] - 1, pushes_to_target(terrain, stride)
    capacity = _capacity(terrain, boxes, budget) + len(roots)
    tree = np.empty((capacity + 8, BOXES + boxes), np.int32)  # one row has at most 8 children
    seen = np.zeros(1 << int(np.log2(capacity + 8) + 1.5), np.uint64)
    count = len(tree) * 0  # to Numba a plain 0 is a type, for which it compiles each helper again
    for root in roots:
        tree[count, PARENT] = tree[count, MOVE] = tree[count, DEPTH] = 0
        for column in range(len(root)):
            tree[count, PLAYER + column] = root[column]
        count += _is_new(tree, count, seen)

    width = max(1, budget // (4 * min(deepest, _EXPECTED_DEPTH)))
    first, complete = 0, deepest
    for depth in range(deepest):
        layer, first = np.arange(first, count), count
        if (2 * (count + len(layer)) > budget or complete < depth) and len(layer) > width:
            layer = _most_promising(tree, layer, pushes, stride, pulling, width)
            complete = min(complete, depth)
        for parent in layer:
            if count > capacity:
                return tree[:count], min(complete, depth)
            if pulling:
                count = _add_pulls(tree, parent, count, seen, terrain, stride)
                continue
            children, count = count, _add_pushes(tree, parent, count, seen, terrain, stride, pushes)
            for child in range(children, count):
                if loose_boxes(tree, child, pushes) == 0:
                    return tree[: child + 1], min(complete, depth)
        if count == first:
            break
    return tree[:count], complete


@compiled
def pushes_to_target(terrain: np.ndarray, stride: int) -> np.ndarray:
    """The fewest pushes from each cell to any target, if no other box were in the way."""
    pushes, queue = np.full(len(terrain), STUCK, np.int32), np.empty(len(terrain), np.int32)
    done = queued = 0
    for cell in range(len(terrain)):
        if terrain[cell] == TARGET:
            pushes[cell], queue[queued] = 0, cell
            queued += 1
    while done < queued:
        cell = queue[done]
        done += 1
        for step in steps(stride):
            if can_pull(terrain, cell, step) and pushes[cell + step] == STUCK:
                pushes[cell + step], queue[queued] = pushes[cell] + 1, cell + step
                queued += 1
    return pushes


@compiled
def steps(stride: int) -> tuple[int, int, int, int]:
    """In the order of DIRECTIONS."""
    return -1, stride, 1, -stride


@_inner
def can_pull(terrain: np.ndarray, cell: int, step: int) -> bool:
    return terrain[cell + step] != WALL and terrain[cell + 2 * step] != WALL


@_inner
def loose_boxes(tree: np.ndarray, row: int, pushes: np.ndarray) -> int:
    loose = 0
    for column in range(BOXES, tree.shape[1]):
        loose += pushes[tree[row, column]] > 0
    return loose


@_inner
def fewest_moves(tree: np.ndarray, row: int, pushes: np.ndarray, stride: int) -> int:
    """A lower bound on an unsolved position's solution: a walk to some box, and the pushes."""
    player, total, nearest = tree[row, PLAYER], 0, STUCK
    for column in range(BOXES, tree.shape[1]):
        box = tree[row, column]
        total += pushes[box]
        apart = abs(box // stride - player // stride) + abs(box % stride - player % stride)
        nearest = min(nearest, apart)
    return total + nearest - 1


@compiled
def scrambled(number: np.uint64) -> np.uint64:
    """The finaliser of SplitMix64."""
    number = (number ^ (number >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    number = (number ^ (number >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return number ^ (number >> np.uint64(31))


@compiled
def _capacity(terrain: np.ndarray, boxes: int, budget: int) -> int:
    """No more than there are positions, so that a small room is cheap to search."""
    cells = 0
    for tile in terrain:
        cells += tile in (FLOOR, TARGET)
    positions = float(cells)
    for placed in range(1, boxes + 1):
        positions *= (cells - placed) / placed
    return int(min(positions + 1, budget))


@compiled
def _most_promising(
    tree: np.ndarray, layer: np.ndarray, pushes: np.ndarray, stride: int, pulling: bool, width: int
) -> np.ndarray:
    """Pushing seeks the tidiest positions, and pulling the least tidy."""
    ranks = np.empty(len(layer), np.int64)
    for i, row in enumerate(layer):
        disorder = fewest_moves(tree, row, pushes, stride)
        disorder += _LOOSE_BOX * loose_boxes(tree, row, pushes)
        ranks[i] = -disorder if pulling else disorder
    best, count, rank = np.empty(width, np.int64), 0, ranks.min()
    while count < width:  # few ranks are needed, and a sort is slow to compile
        for i in range(len(layer)):
            if ranks[i] == rank and count < width:
                best[count] = layer[i]
                count += 1
        rank += 1
    return best


@_inner
def _add_pushes(
    tree: np.ndarray,
    parent: int,
    count: int,
    seen: np.ndarray,
    terrain: np.ndarray,
    stride: int,
    pushes: np.ndarray,
) -> int:
    for move, step in enumerate(steps(stride)):
        ahead = tree[parent, PLAYER] + step
        if terrain[ahead] == WALL:
            continue
        box = _box_at(tree, parent, ahead)
        if box and (pushes[ahead + step] == STUCK or _box_at(tree, parent, ahead + step)):
            continue
        _write_child(tree, count, parent, move, ahead)
        if box:
            tree[count, box] = ahead + step
        count += _is_new(tree, count, seen)
    return count


@_inner
def _add_pulls(
    tree: np.ndarray, parent: int, count: int, seen: np.ndarray, terrain: np.ndarray, stride: int
) -> int:
    """The positions from which one move leads to the parent."""
    player = tree[parent, PLAYER]
    for move, step in enumerate(steps(stride)):
        if terrain[player - step] == WALL or _box_at(tree, parent, player - step):
            continue
        _write_child(tree, count, parent, move, player - step)
        count += _is_new(tree, count, seen)
        box = _box_at(tree, parent, player + step)
        if box:
            _write_child(tree, count, parent, move, player - step)
            tree[count, box] = player
            count += _is_new(tree, count, seen)
    return count


@_inner
def _box_at(tree: np.ndarray, row: int, cell: int) -> int:
    """The column of the box in a cell, or 0."""
    for column in range(BOXES, tree.shape[1]):
        if tree[row, column] == cell:
            return column
    return 0


@_inner
def _write_child(tree: np.ndarray, row: int, parent: int, move: int, player: int) -> None:
    tree[row, PARENT], tree[row, MOVE], tree[row, PLAYER] = parent, move, player
    tree[row, DEPTH] = tree[parent, DEPTH] + 1
    for column in range(BOXES, tree.shape[1]):
        tree[row, column] = tree[parent, column]


@_inner
def _is_new(tree: np.ndarray, row: int, seen: np.ndarray) -> bool:
    """Note a position in a table of hashes. They are sums, so the boxes' order does not count."""
    key = scrambled(~np.uint64(tree[row, PLAYER]))
    for column in range(BOXES, tree.shape[1]):
        key += scrambled(np.uint64(tree[row, column]))
    last = len(seen) - 1
    slot = np.int64(key >> np.uint64(32)) & last
    while seen[slot] != 0:
        if seen[slot] == key:
            return False
        slot = (slot + 1) & last
    seen[slot] = key
    return True
