"""Breadth-first search for the fewest actions between two states."""

from collections.abc import Callable, Hashable, Iterable
from typing import Generic, TypeVar

S = TypeVar("S")
T = TypeVar("T", bound=Hashable)
Neighbours = Callable[[S], Iterable[tuple[str, S]]]


class _Side(Generic[S]):
    """All states within `depth` actions of one end, with the actions in the order found."""

    def __init__(self, end: S, key: Hashable, neighbours: Neighbours[S] | None) -> None:
        self.neighbours = neighbours
        self.paths: dict[Hashable, tuple[str, ...]] = {key: ()}
        self.frontier = [(end, key)]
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
    while ahead.depth + behind.depth < limit and ahead.frontier and behind.frontier:
        backwards = predecessors is not None and len(behind.frontier) < len(ahead.frontier)
        side, other = (behind, ahead) if backwards else (ahead, behind)
        assert side.neighbours is not None
        frontier, side.frontier = side.frontier, []
        side.depth += 1
        for state, state_key in frontier:
            for action, neighbour in side.neighbours(state):
                needed = at_least(start, neighbour) if backwards else at_least(neighbour, goal)
                if side.depth + needed > limit or (neighbour_key := key(neighbour)) in side.paths:
                    continue
                side.paths[neighbour_key] = (*side.paths[state_key], action)
                if neighbour_key in other.paths:
                    return [*ahead.paths[neighbour_key], *reversed(behind.paths[neighbour_key])]
                side.frontier.append((neighbour, neighbour_key))
    return None


def distances_from(starts: Iterable[T], neighbours: Callable[[T], Iterable[T]]) -> dict[T, int]:
    """The fewest edges from any of the starts to each node that they reach."""
    distances = dict.fromkeys(starts, 0)
    for node in (queue := [*distances]):
        for other in neighbours(node):
            if other not in distances:
                distances[other] = distances[node] + 1
                queue.append(other)
    return distances
