"""Descriptions, checked against the environment's facts."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from worldloom.agents.rewards.reward import (
    Description,
    DescriptionReward,
    Earnings,
    PlayedTurn,
    descriptions_in,
)
from worldloom.core.facts import Fact, Rubric, Terms, agree, origin_among, same_facts, unmatched
from worldloom.core.representations import write_facts


class Exact(DescriptionReward):
    """Compares what a reply claims with the environment's facts, and needs no model."""

    def pay(self, turn: PlayedTurn) -> Earnings:
        rewards, scores = {}, {}
        for description in descriptions_in(turn):
            name, claims = description.component, description.claims()
            rewards[name] = self.weight(description) * exact_score(description, claims)
            scores[f"{name}_f1"] = published_f1(claims, description.truth, description.terms)
        return Earnings(rewards, scores)


def exact_score(description: Description, claims: Sequence[Fact]) -> float:
    """From 0 to 1: the share of the new facts that are told, less one for each false claim."""
    terms, before, knowable = description.terms, description.before, description.knowable
    if before is not None and same_facts(before, knowable, terms):
        return 0.0  # or walking into a wall and copying the observation would pay in full
    if contradicts_itself(claims, description.truth, terms):
        return 0.0
    wrong = len(false_claims(set(claims), description.truth, terms))
    if new := unmatched(knowable, before or (), terms):
        return max(0, len(new) - len(unmatched(new, claims, terms)) - wrong) / len(new)
    # Nothing is in view, or things have only left it. Silence does not say so.
    if knowable or claims:
        return float(not wrong and not unmatched(knowable, claims, terms))
    nothing = write_facts((), terms, description.representation)
    return float(description.text.lower().rstrip(".") == nothing.lower().rstrip("."))


def false_claims(claims: Iterable[Fact], truth: Sequence[Fact], terms: Terms) -> list[Fact]:
    return [claim for claim in claims if not any(agree(claim, fact, terms) for fact in truth)]


def contradicts_itself(claims: Sequence[Fact], truth: Sequence[Fact], terms: Terms) -> bool:
    """Whether a name is given more places, or conditions, than there are things of that name."""
    things = Counter(map(_subject, truth))
    distinct: dict[tuple[str, bool], list[Fact]] = defaultdict(list)
    for claim in claims:
        earlier = distinct[_subject(claim)]
        if not any(agree(claim, other, terms) for other in earlier):
            earlier.append(claim)
            if len(earlier) > max(1, things[_subject(claim)]):
                return True
    return False


def _subject(fact: Fact) -> tuple[str, bool]:
    return fact.thing, isinstance(fact.value, str)


class Relation(NamedTuple):
    """On which side of the origin a thing lies along each axis: -1, 0 or 1."""

    thing: str
    sides: tuple[int, ...]


def published_f1(claims: Sequence[Fact], truth: Sequence[Fact], terms: Terms) -> float:
    """By relations where the scene has a rubric for them, and else by the facts themselves."""
    if terms.rubric is None:
        matches = len(truth) - len(unmatched(truth, claims, terms))
        return 2 * matches / (len(claims) + len(truth)) if claims or truth else 1.0
    reference = origin_among(claims, terms) or origin_among(truth, terms)
    return relation_f1(relations(claims, terms, reference), relations(truth, terms), terms.rubric)


def relations(
    facts: Sequence[Fact], terms: Terms, origin: Sequence[float] | None = None
) -> list[Relation]:
    reference = origin or origin_among(facts, terms) or (0,) * len(terms.axes)
    return [
        Relation(thing, tuple((a > b) - (a < b) for a, b in zip(place, reference, strict=True)))
        for thing, place in facts
        if thing != terms.origin and not isinstance(place, str)
    ]


def relation_f1(claimed: Sequence[Relation], true: Sequence[Relation], rubric: Rubric) -> float:
    """The weighted mean of each thing's F1, over the things that either side names."""
    total = weights = 0.0
    for thing, weight in rubric.weights.items():
        claims, truths = ([r.sides for r in side if r.thing == thing] for side in (claimed, true))
        if claims or truths:
            total += weight * 2 * _matches(claims, truths, rubric) / (len(claims) + len(truths))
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
