"""Breadth-first search for the fewest actions between two states."""

from collections.abc import Callable, Hashable, Iterable
from typing import Generic, TypeVar

S = TypeVar("S")
Neighbours = Callable[[S], Iterable[tuple[str, S]]]


class _Side(Generic[S]):
    """All states within `depth` actions of one end, with the actions in the order found."""

    def __init__(self, end: S, key: Hashable, neighbours: Neighbours[S] | None) -> None:
        self.neighbours = neighbours
        self.routes: dict[Hashable, tuple[str, ...]] = {key: ()}
        self.rim = [(end, key)]
        self.depth = 0


def shortest_actions(
    start: S,
    goal: S,
    limit: int,
    key: Callable[[S], Hashable],
    successors: Neighbours[S],
    predecessors: Neighbours[S] | None = None,
    at_least: Callable[[S, S], int] = lambda first, second: 0,
) -> list[str] | None:
    """A shortest list of at most `limit` actions, or None if there is none.

    With `predecessors`, which must give every state that an action leads from, the search grows
    from both ends. `at_least` is a lower bound on the actions from one state to another; states
    that it puts out of reach are not expanded.
    """
    if key(start) == key(goal):
        return []
    if at_least(start, goal) > limit:
        return None
    ahead, behind = _Side(start, key(start), successors), _Side(goal, key(goal), predecessors)
    while ahead.depth + behind.depth < limit and ahead.rim and behind.rim:
        backwards = predecessors is not None and len(behind.rim) < len(ahead.rim)
        side, other = (behind, ahead) if backwards else (ahead, behind)
        assert side.neighbours is not None
        rim, side.rim = side.rim, []
        side.depth += 1
        for state, state_key in rim:
            for action, found in side.neighbours(state):
                needed = at_least(start, found) if backwards else at_least(found, goal)
                if side.depth + needed > limit or (found_key := key(found)) in side.routes:
                    continue
                side.routes[found_key] = (*side.routes[state_key], action)
                if found_key in other.routes:
                    return [*ahead.routes[found_key], *reversed(behind.routes[found_key])]
                side.rim.append((found, found_key))
    return None
