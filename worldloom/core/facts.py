"""Ground truth about a state, in a form that can be worded, parsed back and compared."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

Place = tuple[float, ...]  # a number for each axis, rounded as it should be written


class Fact(NamedTuple):
    """One item of `HasFacts.facts`: a thing's position, or its condition.

    A thing has at most one of each. Things that look alike share a name, so a level with three
    boxes has three facts about "box".
    """

    thing: str  # lower-case words with no article, such as "red cube"
    value: Place | str  # a condition is one of `Terms.conditions`


class Axis(NamedTuple):
    """One coordinate of the positions in facts, with the words for its two directions."""

    name: str  # such as "column"
    less: str  # the relation of a thing with a smaller coordinate, such as "left of"
    more: str


class Board(NamedTuple):
    """How the facts of a grid world are written with one symbol for each cell."""

    background: Sequence[str]  # the rows with no thing on them
    symbols: Mapping[str, frozenset[str]]  # the things in a cell that each symbol stands for


class Rubric(NamedTuple):
    """How the published F1 score weights claims about which side of the origin things are on."""

    weights: Mapping[str, float]  # by thing
    partial_credit: bool = False  # whether being right along some axes gets partial credit


class Terms(NamedTuple):
    """The vocabulary of a scene's facts: axes, unit, origin and conditions.

    Set it as `HasFacts.terms`. Facts are written as text, parsed back and compared with it.
    """

    axes: Sequence[Axis]
    unit: str  # such as "mm"; with a slash if it has a plural, as in "cell/cells"
    # What sentences measure from: a thing that has one place in every state, such as "player",
    # or else the zero of the axes, such as "camera" or "arm base".
    origin: str
    tolerance: float = 0.0  # places that differ by no more than this along any axis are the same
    conditions: Sequence[str] = ()  # lower-case words that follow "is", such as "open" or "held"
    board: Board | None = None
    rubric: Rubric | None = None
    plurals: Sequence[str] = ()  # the last words of names that take "are", such as "books"

    def is_plural(self, thing: str) -> bool:
        return thing.rpartition(" ")[2] in self.plurals


def origin_among(facts: Sequence[Fact], terms: Terms) -> Place | None:
    places = (value for thing, value in facts if thing == terms.origin)
    return next((place for place in places if not isinstance(place, str)), None)


def agree(claim: Fact, fact: Fact, terms: Terms) -> bool:
    if claim.thing != fact.thing:
        return False
    if isinstance(claim.value, str) or isinstance(fact.value, str):
        return claim.value == fact.value
    return len(claim.value) == len(fact.value) and all(
        abs(claimed - true) <= terms.tolerance + 1e-9
        for claimed, true in zip(claim.value, fact.value, strict=True)
    )


def unmatched(claims: Sequence[Fact], facts: Sequence[Fact], terms: Terms) -> list[Fact]:
    """The claims left over by a maximum matching of claims to facts.

    With the ground truth as `facts`, these are the false claims. With the facts after and before an
    action, they are what the action changed.
    """
    matched: dict[int, int] = {}  # for each fact, the claim that it supports

    def augment(claim: int, tried: set[int]) -> bool:
        for number, fact in enumerate(facts):
            if number not in tried and agree(claims[claim], fact, terms):
                tried.add(number)
                if number not in matched or augment(matched[number], tried):
                    matched[number] = claim
                    return True
        return False

    return [claim for number, claim in enumerate(claims) if not augment(number, set())]


def same_facts(first: Sequence[Fact], second: Sequence[Fact], terms: Terms) -> bool:
    return len(first) == len(second) and not unmatched(first, second, terms)
