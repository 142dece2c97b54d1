"""Planning a walkthrough: a beam search for level, collision-free steps that keep showing more."""

import functools
import math
import random
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from worldloom.generators.views.camera import Camera
from worldloom.generators.views.floor_plan import FloorPlan
from worldloom.generators.views.motion import Pose, Rig, axes

_BEAM_WIDTH = 8
_TURNS = ("turn_left", "turn_right")
_MOVES = (
    ("move_forward",),
    *((turn, "move_forward") for turn in _TURNS),
    *((turn,) for turn in _TURNS),
)
_MOST_TURNS_TO_LEVEL = 24
_LOOKING_DOWN = 30  # degrees
_MOST_UNUSABLE = 0.15  # of the views of a level walk, beyond which looking down is tried

# What a turn adds to a walk's score.
_NEW_PLACE, _NEW_SIGHT, _STEP = 0.6, 1.0, 0.2
_SWERVE, _UNUSABLE_VIEW, _OVER_FURNITURE = -1.0, -3.0, -2.0
_JITTER = 0.6  # keeps the walks from one start apart
_GAZE = 2.5  # metres: about where the things in the middle of a view stand


class _Walk(NamedTuple):
    score: float
    pose: Pose  # of the level camera
    turns: tuple[Sequence[str], ...] = ()
    known: frozenset[Hashable] = frozenset()  # the places that it has visited or looked at
    unusable: int = 0  # views


class Walker:
    """Each turn is a step forward, a rotation, or both if a turn may hold two actions."""

    def __init__(
        self, floor_plan: FloorPlan, rig: Rig, camera: Camera, actions_per_turn: int | None
    ) -> None:
        self._floor_plan, self._rig, self._camera = floor_plan, rig, camera
        self._most_actions = actions_per_turn or math.inf
        self._is_usable = functools.lru_cache(1024)(camera.seems_usable)

    def walk(self, pose: Pose, turns: int, rng: random.Random) -> Sequence[Sequence[str]]:
        """The actions of so many turns.

        Scans often lack what a level camera would see, so the camera may look down instead. It is
        then raised for each move, since a tilted camera would sink as it moves forward.
        """
        levelling = self._levelling(pose)
        start = _Walk(0.0, self._rig.follow(pose, levelling))
        best = self._search(start, turns, (), rng)
        plan = [*([action] for action in levelling), *best.turns]
        down = ("look_down",) * max(1, round(_LOOKING_DOWN / self._rig.turn))
        up = ("look_up",) * len(down)
        has_room = max(len(levelling), len(up)) + len(down) + 2 <= self._most_actions
        if has_room and best.unusable > _MOST_UNUSABLE * turns:
            lowered = self._search(start, turns, down, rng)
            if lowered.unusable < best.unusable:
                raisings = [levelling, *[up] * (turns - 1)]
                plan = [[*r, *move, *down] for r, move in zip(raisings, lowered.turns, strict=True)]
        return plan[:turns]

    def _search(self, start: _Walk, turns: int, gaze: Sequence[str], rng: random.Random) -> _Walk:
        beam = [start]
        for _ in range(turns):
            longer = [after for walk in beam for after in self._extensions(walk, rng)]
            beam = self._best(sorted(longer, key=lambda walk: walk.score, reverse=True), gaze)
        return beam[0]

    def _levelling(self, pose: Pose) -> list[str]:
        def slant(pose: Pose) -> float:
            return round(axes(pose[3:])[1][2], 6)  # -1 if it is level and upright

        actions: list[str] = []
        while len(actions) < _MOST_TURNS_TO_LEVEL:
            action = min(self._rig.rotations, key=lambda each: slant(self._rig.after(pose, each)))
            if slant(after := self._rig.after(pose, action)) >= slant(pose):
                break
            actions.append(action)
            pose = after
        return actions

    def _extensions(self, walk: _Walk, rng: random.Random) -> Iterator[_Walk]:
        last = walk.turns[-1][0] if walk.turns else ""
        for move in (move for move in _MOVES if len(move) <= self._most_actions):
            pose = self._rig.follow(walk.pose, move)
            is_step = move[-1] == "move_forward"
            if is_step and not self._can_step(walk.pose, pose):
                continue
            (x, y), (dx, dy, _) = pose[:2], axes(pose[3:])[2]
            place = math.floor(x), math.floor(y)
            sight = "sight", math.floor((x + _GAZE * dx) / 1.5), math.floor((y + _GAZE * dy) / 1.5)
            gain = (
                _NEW_PLACE * (place not in walk.known)
                + _NEW_SIGHT * (sight not in walk.known)
                + _STEP * is_step
                + _SWERVE * ({last, move[0]} == set(_TURNS))
                + _OVER_FURNITURE * (not self._floor_plan.is_free(x, y))
                + _JITTER * rng.random()
            )
            known = walk.known | {place, sight}
            yield _Walk(walk.score + gain, pose, (*walk.turns, move), known, walk.unusable)

    def _can_step(self, start: Pose, end: Pose) -> bool:
        """A task may start over a table or close to a wall, and the walk must first get away."""
        if self._floor_plan.is_free(*start[:2]):
            return self._floor_plan.is_passable(start, end)
        beyond = self._rig.after(end, "move_forward")
        leads_away = self._floor_plan.is_free(*end[:2]) or self._floor_plan.is_free(*beyond[:2])
        return leads_away and self._camera.has_clear_line(start, beyond)

    def _best(self, ranked: Sequence[_Walk], gaze: Sequence[str]) -> list[_Walk]:
        """The best walks that end in different poses. Only as many views as needed are rendered."""
        usable: dict[Pose, _Walk] = {}
        others: dict[Pose, _Walk] = {}
        for walk in ranked:
            if self._is_usable(self._rig.follow(walk.pose, gaze)):
                usable.setdefault(walk.pose, walk)
            else:
                worse = walk._replace(score=walk.score + _UNUSABLE_VIEW, unusable=walk.unusable + 1)
                others.setdefault(walk.pose, worse)
            if len(usable) == _BEAM_WIDTH:
                break
        both = [*usable.values(), *others.values()]
        return sorted(both, key=lambda walk: walk.score, reverse=True)[:_BEAM_WIDTH]
