"""The F1 of VAGEN's world-model reward."""

from collections.abc import Sequence
from typing import NamedTuple

from worldloom.core.facts import Fact, Rubric, Terms, origin_among, unmatched


class Relation(NamedTuple):
    """On which side of the origin a thing lies along each axis: -1, 0 or 1."""

    thing: str
    sides: tuple[int, ...]


def published_f1(claims: Sequence[Fact], truth: Sequence[Fact], terms: Terms) -> float:
    """By relations where the scene has a rubric for them, and else by the facts themselves."""
    if terms.rubric is None:
        matches = len(truth) - len(unmatched(truth, claims, terms))
        return 2 * matches / (len(claims) + len(truth)) if claims or truth else 1.0
    zero = origin_among(claims, terms) or origin_among(truth, terms)
    return relation_f1(relations(claims, terms, zero), relations(truth, terms), terms.rubric)


def relations(
    facts: Sequence[Fact], terms: Terms, origin: Sequence[float] | None = None
) -> list[Relation]:
    zero = origin or origin_among(facts, terms) or (0,) * len(terms.axes)
    return [
        Relation(thing, tuple((a > b) - (a < b) for a, b in zip(place, zero, strict=True)))
        for thing, place in facts
        if thing != terms.origin and not isinstance(place, str)
    ]


def relation_f1(claimed: Sequence[Relation], true: Sequence[Relation], rubric: Rubric) -> float:
    """The weighted mean of each thing's F1, over the things that either side names."""
    total = weights = 0.0
    for thing, weight in rubric.weights.items():
        ours, theirs = ([r.sides for r in side if r.thing == thing] for side in (claimed, true))
        if ours or theirs:
            total += weight * 2 * _matches(ours, theirs, rubric) / (len(ours) + len(theirs))
            weights += weight
    return total / weights if weights else 0.0


def _matches(
    claimed: Sequence[tuple[int, ...]], true: Sequence[tuple[int, ...]], rubric: Rubric
) -> float:
    if not (claimed and true):
        return 0.0
    import numpy as np
    from scipy.optimize import linear_sum_assignment

    agreeing = np.equal(np.array(claimed)[:, None], np.array(true))
    credit = agreeing.mean(axis=2) if rubric.partial_credit else agreeing.all(axis=2)
    return float(credit[linear_sum_assignment(credit, maximize=True)].sum())
