"""The types of spatial question: which objects each may ask about, and what the answer is."""

import itertools
import math
import random
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from worldloom.core.settings import Json
from worldloom.supervision.spatial import relations
from worldloom.supervision.spatial.walkthrough import Walkthrough

SCALE = 1000  # image coordinates run from 0 to this, from the top left corner
_LEAST_METRES = 0.5  # a shorter distance cannot be judged to within a tenth
_LEAST_SEPARATION = 0.8  # metres between the middles of objects that fix a direction


class Subject(NamedTuple):
    """What a question asks about: objects, in the order in which it names them, and its variant."""

    ids: tuple[int, ...]
    variant: Json = {}


class QuestionType(ABC):
    """Proposes subjects, and answers them. `answer` is also what verification checks."""

    form: ClassVar[Literal["number", "choice", "coordinates"]]
    roles: ClassVar[int | None] = None  # how many of the first objects have a role; by default all
    # If given, a category is asked about equally often with each of these answers, and no other.
    answers_in_sets: ClassVar[Sequence[str]] = ()

    @abstractmethod
    def propose(self, walk: Walkthrough, rng: random.Random) -> Subject | None:
        """A random subject, which may have no clear answer. None if there are too few objects."""

    @abstractmethod
    def answer(self, subject: Subject, walk: Walkthrough) -> str | None:
        """The true answer, or None if the frames leave it in doubt."""

    def may_name(self, subject: Subject, walk: Walkthrough) -> bool:
        """Whether the objects are clearly seen, and their names are unambiguous."""
        return set(subject.ids) <= set(walk.nameable)

    def key(self, subject: Subject) -> str:
        """Equal for subjects that make the same question."""
        roles = len(subject.ids) if self.roles is None else self.roles
        return str((subject.ids[:roles], sorted(subject.ids[roles:]), subject.variant))

    def alternatives(self, subject: Subject, walk: Walkthrough, rng: random.Random) -> list[str]:
        """The options of a choice, or the classes of a number, among which answers are balanced."""
        return []

    def class_of(self, answer: str) -> str:
        """An answer's place among the `alternatives`."""
        return answer

    def cues(self, subject: Subject, names: Sequence[str], answer: str) -> Iterator[tuple]:
        """What a reader who sees no image could connect with an answer: each name in its role."""
        variant = subject.variant.get("grade")
        yield variant, answer
        yield from ((variant, role, name, answer) for role, name in enumerate(names))


def _some(walk: Walkthrough, count: int, rng: random.Random, **variant: object) -> Subject | None:
    if len(walk.nameable) < count:
        return None
    return Subject(tuple(rng.sample(walk.nameable, count)), variant)


class Distance(QuestionType):
    form = "number"
    roles = 0
    _FAR = 2.0  # metres

    def propose(self, walk: Walkthrough, rng: random.Random) -> Subject | None:
        return _some(walk, 2, rng)

    def answer(self, subject: Subject, walk: Walkthrough) -> str | None:
        metres = relations.distance(*(walk.objects[id] for id in subject.ids))
        return f"{metres:.2f}" if metres and metres >= _LEAST_METRES else None

    def alternatives(self, subject: Subject, walk: Walkthrough, rng: random.Random) -> list[str]:
        return ["near", "far"]

    def class_of(self, answer: str) -> str:
        return "near" if float(answer) < self._FAR else "far"

    def cues(self, subject: Subject, names: Sequence[str], answer: str) -> Iterator[tuple]:
        yield from ((name, answer) for name in (*names, frozenset(names)))


# For each grade, the degrees to the left that each answer covers. The gaps are left in doubt.
Sectors = Mapping[str, Sequence[tuple[float, float]]]
GRADES: Mapping[str, Sectors] = {
    "easy": {"left": [(20, 160)], "right": [(-160, -20)]},
    "medium": {"left": [(20, 120)], "right": [(-120, -20)], "back": [(150, 180), (-180, -150)]},
    "hard": {
        "front-left": [(15, 75)],
        "front-right": [(-75, -15)],
        "back-left": [(105, 165)],
        "back-right": [(-165, -105)],
    },
}
_SIDES: Sectors = {
    "in front": [(-30, 30)],
    "behind": [(150, 180), (-180, -150)],
    "to the left": [(60, 120)],
    "to the right": [(-120, -60)],
}


def _sector(places: Sequence[complex], sectors: Sectors) -> str | None:
    if not relations.are_apart(places, _LEAST_SEPARATION):
        return None
    degrees = relations.bearing(*places)
    within = (name for name, spans in sectors.items() if any(a <= degrees <= b for a, b in spans))
    return next(within, None)


class Direction(QuestionType):
    """Standing by one object and facing a second, where is a third?"""

    form = "choice"

    def propose(self, walk: Walkthrough, rng: random.Random) -> Subject | None:
        return _some(walk, 3, rng, grade=rng.choice([*GRADES]))

    def answer(self, subject: Subject, walk: Walkthrough) -> str | None:
        places = [relations.centre(walk.objects[id]) for id in subject.ids]
        return _sector(places, GRADES[subject.variant["grade"]])

    def alternatives(self, subject: Subject, walk: Walkthrough, rng: random.Random) -> list[str]:
        return [*GRADES[subject.variant["grade"]]]


class Viewpoint(QuestionType):
    """Where is an object for someone who stands by another, and looks at the camera?"""

    form = "choice"

    def propose(self, walk: Walkthrough, rng: random.Random) -> Subject | None:
        if subject := _some(walk, 2, rng):
            showing = [n for n, seen in enumerate(walk.sightings) if subject.ids[0] in seen.clear]
            return subject._replace(variant={"frame": rng.choice(showing) + 1})
        return None

    def answer(self, subject: Subject, walk: Walkthrough) -> str | None:
        frame = subject.variant["frame"] - 1
        own, other = (relations.centre(walk.objects[id]) for id in subject.ids)
        if subject.ids[0] not in walk.sightings[frame].clear:
            return None
        return _sector([own, complex(*walk.sightings[frame].position[:2]), other], _SIDES)

    def alternatives(self, subject: Subject, walk: Walkthrough, rng: random.Random) -> list[str]:
        return [*_SIDES]


class Order(QuestionType):
    """In which order do objects first appear? It must not matter whether a glimpse counts."""

    form = "choice"
    roles = 0

    def propose(self, walk: Walkthrough, rng: random.Random) -> Subject | None:
        ids, taken, wanted = list[int](), set[int](), rng.choice((3, 4))
        for id in rng.sample(walk.nameable, len(walk.nameable)):
            glimpsed, clear = walk.appearance(id)
            if len(ids) < wanted and taken.isdisjoint(frames := range(glimpsed, clear + 1)):
                ids.append(id)
                taken.update(frames)
        # The order in which they were chosen would favour those that appear at once.
        return Subject(tuple(rng.sample(ids, len(ids)))) if len(walk.nameable) >= 3 else None

    def answer(self, subject: Subject, walk: Walkthrough) -> str | None:
        ids = sorted(subject.ids, key=walk.appearance)
        spans = itertools.pairwise(map(walk.appearance, ids))
        if len(ids) >= 3 and all(earlier[1] < later[0] for earlier, later in spans):
            return ", ".join(walk.objects[id].category for id in ids)
        return None

    def alternatives(self, subject: Subject, walk: Walkthrough, rng: random.Random) -> list[str]:
        names = [walk.objects[id].category for id in subject.ids]
        right = self.answer(subject, walk) or ""
        orders = [", ".join(order) for order in itertools.permutations(names)]
        return [right, *rng.sample([order for order in orders if order != right], 3)]

    def cues(self, subject: Subject, names: Sequence[str], answer: str) -> Iterator[tuple]:
        order = answer.split(", ")
        yield from (("first", order[0]), ("last", order[-1]))


class Nearest(QuestionType):
    """Which of several objects is closest to the first?"""

    form = "choice"
    roles = 1

    def propose(self, walk: Walkthrough, rng: random.Random) -> Subject | None:
        return _some(walk, min(5, max(4, len(walk.nameable))), rng)

    def answer(self, subject: Subject, walk: Walkthrough) -> str | None:
        anchor, *others = (walk.objects[id] for id in subject.ids)
        ranked = sorted((relations.distance(anchor, each) or 0, each.category) for each in others)
        (least, name), (second, _) = ranked[:2]
        is_clear = least >= _LEAST_METRES and second >= max(least + _LEAST_METRES, 1.3 * least)
        return name if is_clear else None

    def alternatives(self, subject: Subject, walk: Walkthrough, rng: random.Random) -> list[str]:
        return [walk.objects[id].category for id in subject.ids[1:]]

    def cues(self, subject: Subject, names: Sequence[str], answer: str) -> Iterator[tuple]:
        yield from ((answer,), (frozenset((names[0], answer)),))


class Count(QuestionType):
    """How many objects of a category do the frames show? The first of them stands for all."""

    form = "number"
    answers_in_sets = ("1", "2", "3")

    def propose(self, walk: Walkthrough, rng: random.Random) -> Subject | None:
        if not walk.areas:
            return None
        category = walk.objects[rng.choice(sorted(walk.areas))].category
        return Subject((min(walk.glimpsed.intersection(walk.fitting(category))),))

    def may_name(self, subject: Subject, walk: Walkthrough) -> bool:
        """Every object that fits the category and shows at all must be one, and show clearly."""
        category = walk.objects[subject.ids[0]].category
        shown = walk.glimpsed.intersection(walk.fitting(category))
        return all(id in walk.areas and walk.objects[id].category == category for id in shown)

    def answer(self, subject: Subject, walk: Walkthrough) -> str | None:
        category = walk.objects[subject.ids[0]].category
        shown = [walk.objects[id] for id in walk.glimpsed.intersection(walk.fitting(category))]
        gaps = (relations.box_distance(*pair) for pair in itertools.combinations(shown, 2))
        # A pile of "books" may be one object, and kitchen units that touch look like one.
        is_countable = not category.endswith("s") and min(gaps, default=1) > 0.05
        return str(len(shown)) if is_countable else None


class Size(QuestionType):
    """How long or how tall is an object?

    Where usual sizes are known, neither the category nor one constant may do: the side must differ
    from what is usual, and all sides that are asked about are usually about equally long.
    """

    form = "number"
    _SIDES = ("length", "height")
    _USUAL_METRES, _LEAST_DIFFERENCE = (0.8, 1.35), 0.14

    def propose(self, walk: Walkthrough, rng: random.Random) -> Subject | None:
        return _some(walk, 1, rng, side=rng.choice(self._SIDES))

    def answer(self, subject: Subject, walk: Walkthrough) -> str | None:
        named, side = walk.objects[subject.ids[0]], self._SIDES.index(subject.variant["side"])
        metres = relations.size(named)[side]
        if named.usual_size:
            usual, (least, most) = named.usual_size[side], self._USUAL_METRES
            if not least <= usual <= most or abs(math.log(metres / usual)) < self._LEAST_DIFFERENCE:
                return None
        return f"{metres:.2f}" if metres >= _LEAST_METRES / 2 else None

    def alternatives(self, subject: Subject, walk: Walkthrough, rng: random.Random) -> list[str]:
        return ["small", "large"]

    def class_of(self, answer: str) -> str:
        return "small" if float(answer) < sum(self._USUAL_METRES) / 2 else "large"


class Point(QuestionType):
    """Where in one frame is an object? The label is the point deepest within it."""

    form = "coordinates"

    def propose(self, walk: Walkthrough, rng: random.Random) -> Subject | None:
        return _some(walk, 1, rng)

    def answer(self, subject: Subject, walk: Walkthrough) -> str | None:
        from scipy.ndimage import distance_transform_edt  # slow to import

        mask = walk.mask(subject.ids[0])
        depth = distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1]
        row, column = np.unravel_index(depth.argmax(), mask.shape)
        return _coordinates([column + 0.5, row + 0.5], mask) if depth.max() >= 2 else None


class Box(Point):
    """Which rectangle of one frame holds what shows of an object?"""

    def answer(self, subject: Subject, walk: Walkthrough) -> str | None:
        mask = walk.mask(subject.ids[0])
        rows, columns = np.nonzero(mask)
        return _coordinates([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], mask)


def _coordinates(pixels: Sequence[float], mask: np.ndarray) -> str:
    sides = itertools.cycle(mask.shape[::-1])
    return ", ".join(str(round(SCALE * pixel / next(sides))) for pixel in pixels)


TypeName = Literal[
    "distance", "direction", "order", "nearest", "count", "size", "viewpoint", "point", "box"
]
TYPES: Mapping[str, QuestionType] = {
    "distance": Distance(),
    "direction": Direction(),
    "order": Order(),
    "nearest": Nearest(),
    "count": Count(),
    "size": Size(),
    "viewpoint": Viewpoint(),
    "point": Point(),
    "box": Box(),
}
