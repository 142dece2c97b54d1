"""How the camera moves: six steps along its own axes and six turns about them.

With snapping, an action and its opposite often fail to cancel, and several orientations can turn
into one. So nothing here assumes that a turn can be undone.
"""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from worldloom.core.search import shortest_actions
from worldloom.render.camera import Angles, pose_error, rotation_angles, rotation_matrix

Pose = tuple[float, ...]

# Each action's camera axis and sign.
MOVES = {
    "move_forward": (2, 1),
    "move_backward": (2, -1),
    "move_left": (0, -1),
    "move_right": (0, 1),
    "move_up": (1, -1),
    "move_down": (1, 1),
}
TURNS = {"turn_left": (1, -1), "turn_right": (1, 1), "look_up": (0, 1), "look_down": (0, -1)}
ROLLS = {"rotate_ccw": (2, -1), "rotate_cw": (2, 1)}

# Poses are one node if they share a cell of 0.1 mm. Steps often add up to round numbers, so the
# cells' borders lie at odd ones, where rounding errors cannot carry a pose across.
CELLS_PER_METRE = 1e4
CELL_OFFSET = 0.5137

# A pose could pass for another within this share of a step and of a turn: 0.3 m and 15° by default.
_NEAR_STEPS, _NEAR_TURNS = 0.6 + 1e-9, 0.5 + 1e-6

_cached = functools.lru_cache(maxsize=1 << 18)


@_cached
def axes(angles: Angles) -> tuple[tuple[float, ...], ...]:
    """The camera's right, down and forward directions in the world."""
    return tuple(map(tuple, _tidy(rotation_matrix(*angles).T).tolist()))


@_cached
def orientation_key(angles: Angles) -> str:
    """Equal for equal rotations, however their angles are written."""
    right, _, forward = axes(angles)
    return ",".join(str(math.floor(part * 1e5 + CELL_OFFSET)) for part in (*right, *forward))


def pose_key(pose: Pose) -> tuple[int, int, int, str]:
    return (
        math.floor(pose[0] * CELLS_PER_METRE + CELL_OFFSET),
        math.floor(pose[1] * CELLS_PER_METRE + CELL_OFFSET),
        math.floor(pose[2] * CELLS_PER_METRE + CELL_OFFSET),
        orientation_key(pose[3:]),
    )


@dataclass(frozen=True)
class Rig:
    step: float = 0.5  # metres
    turn: float = 30.0  # degrees
    snap: bool = True
    roll: bool = True

    @functools.cached_property
    def rotations(self) -> dict[str, tuple[int, int]]:
        return TURNS | ROLLS if self.roll else TURNS

    @functools.cached_property
    def actions(self) -> tuple[str, ...]:
        return (*MOVES, *self.rotations)

    def load(self, pose: Sequence[float]) -> Pose:
        """A pose as the camera takes it up."""
        return (*map(float, pose[:3]), *_settled(rotation_matrix(*pose[3:]), self.turn, self.snap))

    def after(self, pose: Pose, action: str) -> Pose:
        if action in MOVES:
            return self._moved(pose, *MOVES[action])
        return pose[:3] + _turned(pose[3:], *self.rotations[action], self.turn, self.snap)

    def follow(self, pose: Pose, actions: Sequence[str]) -> Pose:
        return functools.reduce(self.after, actions, pose)

    def successors(self, pose: Pose) -> Iterator[tuple[str, Pose]]:
        return ((action, self.after(pose, action)) for action in self.actions)

    def predecessors(self, pose: Pose) -> Iterator[tuple[str, Pose]]:
        """Every pose from which one action leads to this one."""
        for action, (axis, sign) in MOVES.items():
            yield action, self._moved(pose, axis, -sign)
        for action, angles in self._turns_into(pose[3:]):
            yield action, pose[:3] + angles

    def shortest(self, start: Pose, goal: Pose, limit: int) -> list[str] | None:
        """The fewest actions that lead exactly to `goal`, found by searching from both ends."""

        def at_least(first: Pose, second: Pose) -> int:
            # No action both moves and turns, so the two needs add up.
            moves = math.ceil((math.dist(first[:3], second[:3]) - 1e-3) / self.step)
            if not self.snap:
                return moves + math.ceil(_angle_between(first[3:], second[3:]) / self.turn - 1e-3)
            if second is goal:
                return moves + _fewest_turns(self, (goal[3:],), True).get(first[3:], _FAR)
            return moves + _fewest_turns(self, (start[3:],), False).get(second[3:], _FAR)

        return shortest_actions(
            start, goal, limit, pose_key, self.successors, self.predecessors, at_least
        )

    def shortest_near(self, start: Pose, goal: Pose, limit: int) -> list[str] | None:
        """The fewest actions that end within 0.6 steps and half a turn of `goal`.

        Of equally short lists, it is one that ends at the nearest position.
        """
        moves = math.ceil(math.dist(start[:3], goal[:3]) / self.step - _NEAR_STEPS)
        fewest = moves + self._turns_to_near(start[3:], goal[3:])
        attempts = (self._end_near(start, goal, length) for length in range(fewest, limit + 1))
        return next((actions for actions in attempts if actions is not None), None)

    def _end_near(self, start: Pose, goal: Pose, length: int) -> list[str] | None:
        """A breadth-first search, one array a layer, of the poses that can still arrive in time."""
        offsets = np.subtract([start[:3]], goal[:3]) / self.step
        orientations, facing = [start[3:]], np.zeros(1, int)  # `facing` indexes `orientations`
        paths = np.zeros((1, 0), int)
        for remaining in range(length, -1, -1):
            turns = np.array([self._turns_to_near(angles, goal[3:]) for angles in orientations])
            distances = np.linalg.norm(offsets, axis=1)
            # No action both moves and turns, so the two needs add up.
            needed = np.ceil(distances - _NEAR_STEPS) + turns[facing]
            [alive] = np.nonzero(needed <= remaining)
            if not len(alive):
                break
            if not remaining:
                return [self.actions[number] for number in paths[alive[distances[alive].argmin()]]]
            poses = np.column_stack([offsets[alive].round(9) + 0.0, facing[alive]])
            alive = alive[np.sort(np.unique(poses.view("V32"), return_index=True)[1])]

            used, facing = np.unique(facing[alive], return_inverse=True)
            shifts, ends = zip(*(_exits(self, orientations[each]) for each in used), strict=True)
            numbers: dict[Pose, int] = {}
            following = [[numbers.setdefault(end, len(numbers)) for end in each] for each in ends]
            offsets = (offsets[alive, None] + np.array(shifts)[facing]).reshape(-1, 3)
            orientations, facing = list(numbers), np.array(following)[facing].ravel()
            parents, actions = np.divmod(np.arange(len(facing)), len(self.actions))
            paths = np.column_stack([paths[alive[parents]], actions])
        return None

    def _turns_to_near(self, angles: Pose, goal: Pose) -> int:
        """A lower bound on the turns that end near an orientation. It is 0 only if this is near."""
        if self.snap:
            return _fewest_turns(self, _snapped_near(goal, self.turn), True).get(angles, _FAR)
        return math.ceil(_angle_between(angles, goal) / self.turn - _NEAR_TURNS)

    def _moved(self, pose: Pose, axis: int, sign: int) -> Pose:
        (x, y, z), length = axes(pose[3:])[axis], sign * self.step
        return (pose[0] + length * x, pose[1] + length * y, pose[2] + length * z, *pose[3:])

    def _turns_from(self, angles: Sequence[float]) -> list[tuple[str, Angles]]:
        return [
            (action, _turned(angles, axis, sign, self.turn, self.snap))
            for action, (axis, sign) in self.rotations.items()
        ]

    def _turns_into(self, angles: Sequence[float]) -> list[tuple[str, Angles]]:
        if self.snap:
            return _arrivals(self).get(tuple(angles), [])
        return [
            (action, _turned(angles, axis, -sign, self.turn, False))
            for action, (axis, sign) in self.rotations.items()
        ]


_FAR = 12  # turns are counted up to here, which keeps the tables small on a fine grid


@functools.lru_cache(maxsize=1024)
def _fewest_turns(rig: Rig, ends: tuple[Pose, ...], towards: bool) -> dict[Pose, int]:
    """The fewest turns from any of `ends` to each orientation, or from each one towards them."""
    neighbours = rig._turns_into if towards else rig._turns_from
    turns, queue = dict.fromkeys(ends, 0), list(ends)
    for angles in queue:
        for _, neighbour in neighbours(angles) if turns[angles] < _FAR else ():
            if neighbour not in turns:
                turns[neighbour] = turns[angles] + 1
                queue.append(neighbour)
    return turns


@functools.lru_cache(maxsize=1 << 14)
def _exits(rig: Rig, angles: Pose) -> tuple[np.ndarray, list[Pose]]:
    """For each action from an orientation: the shift in steps, and the orientation after it."""
    poses = [pose for _, pose in rig.successors((0.0, 0.0, 0.0, *angles))]
    return np.array(poses)[:, :3] / rig.step, [pose[3:] for pose in poses]


@_cached
def _snapped_near(angles: Angles, turn: float) -> tuple[Angles, ...]:
    """The snapped orientations within half a turn. They crowd together where ry nears ±90°."""
    traces = _grid_rotations(turn) @ rotation_matrix(*angles).ravel()
    is_near = (traces - 1) / 2 >= math.cos(math.radians(_NEAR_TURNS * turn))
    return tuple(itertools.compress(grid(turn), is_near))


@functools.cache
def _grid_rotations(turn: float) -> np.ndarray:
    return np.array([rotation_matrix(*angles).ravel() for angles in grid(turn)])


@functools.cache
def _arrivals(rig: Rig) -> dict[tuple[float, ...], list[tuple[str, Angles]]]:
    """For each snapped orientation, all the turns that end in it."""
    arrivals: dict[tuple[float, ...], list[tuple[str, Angles]]] = defaultdict(list)
    for source in grid(rig.turn):
        for action, target in rig._turns_from(source):
            arrivals[target].append((action, source))
    return arrivals


@functools.cache
def grid(turn: float) -> list[Angles]:
    """All snapped orientations: 744 of them at 30°."""
    circle, half = np.arange(-180, 180, turn), np.arange(-90, 90 + turn / 2, turn)
    triples = itertools.product(circle, half, circle)
    return sorted({_canonical(rotation_matrix(*angles)) for angles in triples})


@_cached
def _turned(angles: Angles, axis: int, sign: int, turn: float, snap: bool) -> Angles:
    change = [0.0, 0.0, 0.0]
    change[axis] = sign * turn
    return _settled(rotation_matrix(*angles) @ rotation_matrix(*change), turn, snap)


@_cached
def _angle_between(first: Angles, second: Angles) -> float:
    return pose_error((0, 0, 0, *first), (0, 0, 0, *second))[1]


def _settled(rotation: np.ndarray, turn: float, snap: bool) -> Angles:
    if snap:
        # The inner rounding makes a tie a tie, which then goes to the even multiple.
        steps = (round(round(angle / turn, 9)) for angle in rotation_angles(rotation))
        rotation = rotation_matrix(*(count * turn for count in steps))
    return _canonical(rotation)


def _canonical(rotation: np.ndarray) -> Angles:
    rx, ry, rz = (
        180.0 if a == -180 else a for a in _tidy(np.array(rotation_angles(rotation))).tolist()
    )
    return rx, ry, rz


def _tidy(values: np.ndarray) -> np.ndarray:
    """Round numbers without their rounding errors, and with no negative zero."""
    rounded = values.round(6)
    return np.where(np.abs(values - rounded) < 1e-11, rounded, values) + 0.0
