"""Claims about two camera views: how the things in both moved, and what the camera did."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

import numpy as np

from worldloom.core.explanations import Claim, listed
from worldloom.core.geometry import NamedObject, ViewGeometry

Mood = Literal["did", "should", "must"]  # what happened, will happen, or has to be brought about

_LEAST_REGION = 0.02  # of the first image, which the second must show too
_LEAST_OBJECT = 0.002
_LEAST_PERCENT = 5
_LEAST_METRES, _LEAST_DEGREES = 0.05, 5
_PLACES = (
    ("upper left", "top", "upper right"),
    ("left", "centre", "right"),
    ("lower left", "bottom", "lower right"),
)
_PAST = {"shift": "shifted", "grow": "grew", "shrink": "shrank", "stay": "stayed", "move": "moved"}
_PAST |= {"turn": "turned", "tilt": "tilted", "roll": "rolled"}
# Each part of a motion, with the words for its negative and positive directions.
_ROTATIONS = {
    "turn": ("left", "right"),
    "tilt": ("down", "up"),
    "roll": ("anticlockwise", "clockwise"),
}
_TRANSLATIONS = {
    "right": ("left", "right"),
    "up": ("down", "up"),
    "forward": ("backward", "forward"),
}
_DIRECTIONS = _ROTATIONS | _TRANSLATIONS
_SIGNS = {
    "turn": "Turning {way} shifts near and far things {opposite} alike.",
    "tilt": "Tilting {way} shifts near and far things {opposite} alike.",
    "roll": "Rolling {way} rotates the image {opposite}.",
    "right": "Moving {way} shifts things {opposite}, and near ones more than far ones.",
    "up": "Moving {way} shifts things {opposite}, and near ones more than far ones.",
    "forward": "Moving {way} makes things look {size}, and near ones most of all.",
}


class _Landmark(NamedTuple):
    """A surface that both views show. Shifts are percentages of the image's width and height."""

    name: str
    object: int | None  # None for a region of the image
    place: str  # in the first image
    metres: float  # its depth in the first image
    right: int
    down: int
    growth: int  # per cent


def shifts(
    first: ViewGeometry, second: ViewGeometry, objects: Mapping[int, NamedObject], mood: Mood
) -> list[Claim]:
    """How the nearest and the farthest thing in both views move, which together show parallax."""
    landmarks = sorted(_landmarks(first, second, objects), key=lambda landmark: landmark.metres)
    return [_shift(landmark, mood) for landmark in dict.fromkeys(landmarks[:1] + landmarks[-1:])]


def largest_objects(view: ViewGeometry, objects: Mapping[int, NamedObject]) -> dict[int, str]:
    """The names of up to two clearly visible objects, by id."""
    ids = sorted(_clear(view, objects), key=lambda id: (-np.sum(view.objects == id), id))
    return {id: objects[id].name for id in ids[:2]}


def motion_between(first: ViewGeometry, second: ViewGeometry) -> dict[str, float]:
    """The parts of the camera's motion that would be noticed, in order, in metres and degrees.

    The translation comes before the rotation or after it, whichever needs fewer axes.
    """
    before, after = first.camera_to_world, second.camera_to_world
    rotation, shift = before[:3, :3].T @ after[:3, :3], after[:3, 3] - before[:3, 3]
    radians = (
        math.atan2(rotation[0, 2], rotation[2, 2]),
        math.asin(np.clip(-rotation[1, 2], -1, 1)),
        math.atan2(rotation[1, 0], rotation[1, 1]),
    )
    degrees = zip(_ROTATIONS, map(round, np.degrees(radians).tolist()), strict=True)
    turns = {part: angle for part, angle in degrees if abs(angle) >= _LEAST_DEGREES}

    def moves(camera: np.ndarray) -> dict[str, float]:
        along = (shift @ camera[:3, :3] * (1, -1, 1)).round(6).round(2).tolist()
        metres = zip(_TRANSLATIONS, along, strict=True)
        return {part: length for part, length in metres if abs(length) >= _LEAST_METRES}

    return min({**turns, **moves(after)}, {**moves(before), **turns}, key=len)


def signs_of(motion: Mapping[str, float]) -> Iterator[Claim]:
    """What each part of a motion does to an image."""
    for part, amount in motion.items():
        way, opposite = _DIRECTIONS[part][:: -1 if amount > 0 else 1]
        size = "larger" if amount > 0 else "smaller"
        text = _SIGNS[part].format(way=way, opposite=opposite, size=size)
        yield Claim("sign", {"part": part, "way": way}, text)


def motion_text(motion: Mapping[str, float], mood: Mood) -> str:
    """As in "turned 30° left and moved 0.5 m forward"."""
    clauses = [
        (
            part if part in _ROTATIONS else "move",
            f"{abs(amount):g}{'°' if part in _ROTATIONS else ' m'} {_DIRECTIONS[part][amount > 0]}",
        )
        for part, amount in motion.items()
    ]
    return _predicate(clauses or [("stay", "in place")], mood)


def _landmarks(
    first: ViewGeometry, second: ViewGeometry, objects: Mapping[int, NamedObject]
) -> list[_Landmark]:
    """Named objects if both views show any clearly, and else regions of the first image."""
    if first.depth is None or second.depth is None:
        return []
    points, size = first.points(), (first.width, first.height)
    is_shared = second.shows(points)
    (before, near, _), (after, far, _) = (v.project(points[is_shared]) for v in (first, second))
    before, after = before / size, after / (second.width, second.height)

    def landmark(name: str, id: int | None, own: np.ndarray) -> _Landmark:
        column, row = (3 * before[own].mean(axis=0)).astype(int).tolist()
        right, down = (100 * (after[own] - before[own]).mean(axis=0)).tolist()
        metres = float(near[own].mean())
        changes = (right, down, 100 * (metres / float(far[own].mean()) - 1))
        percents = (round(c) if abs(c) >= _LEAST_PERCENT else 0 for c in changes)
        return _Landmark(name, id, _PLACES[row][column], round(metres, 1), *percents)

    named = []
    for id in sorted(_clear(first, objects) & _clear(second, objects)):
        assert first.objects is not None
        own = first.objects[first.depth > 0][is_shared] == id
        if own.sum() >= _LEAST_OBJECT * math.prod(size):
            named.append(landmark(objects[id].name, id, own))
    cells = (3 * before).astype(int) @ (1, 3)
    regions = np.flatnonzero(np.bincount(cells) >= _LEAST_REGION * math.prod(size))
    return named or [landmark("surface", None, cells == cell) for cell in regions]


def _clear(view: ViewGeometry, objects: Mapping[int, NamedObject]) -> set[int]:
    if view.objects is None or view.depth is None:
        return set()
    return view.clear_objects({id: named.box for id, named in objects.items()})


def _shift(landmark: _Landmark, mood: Mood) -> Claim:
    name, _, place, metres, right, down, growth = landmark
    offsets = [
        f"{ways[percent > 0]} by {abs(percent)}% of the {side}"
        for percent, ways, side in (
            (right, ("left", "right"), "width"),
            (down, ("up", "down"), "height"),
        )
        if percent
    ]
    clauses = [("shift", offset) for offset in offsets] or [("stay", "in place")]
    if growth:
        clauses.append(("grow" if growth > 0 else "shrink", f"by {abs(growth)}%"))
    text = f"The {name} at the {place}, about {metres:g} m away, {_predicate(clauses, mood)}."
    return Claim("shift", landmark._asdict(), text)


def _predicate(clauses: list[tuple[str, str]], mood: Mood) -> str:
    """None of these moods depends on whether the subject is plural, as "books" is."""
    phrases = [
        f"{_PAST[verb] if mood == 'did' else verb} {listed([rest for _, rest in group])}"
        for verb, group in itertools.groupby(clauses, lambda clause: clause[0])
    ]
    text = ", and ".join(filter(None, [", ".join(phrases[:-1]), phrases[-1]]))
    return text if mood == "did" else f"{mood} {text}"
