"""Descriptions, checked against the environment's facts."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from worldloom.agents.rewards.descriptions import Description, DescriptionReward, descriptions_in
from worldloom.agents.rewards.published import published_f1
from worldloom.agents.rewards.reward import Earnings, PlayedTurn
from worldloom.core.facts import Fact, Terms, agree, same_facts, unmatched
from worldloom.core.representations import write_facts


class Exact(DescriptionReward):
    """Compares what a reply claims with the environment's facts, and needs no model."""

    def pay(self, turn: PlayedTurn) -> Earnings:
        rewards, scores = {}, {}
        for told in descriptions_in(turn):
            claims = told.claims()
            rewards[told.component] = self.weight(told) * exact_score(told, claims)
            scores[f"{told.component}_f1"] = published_f1(claims, told.truth, told.terms)
        return Earnings(rewards, scores)


def exact_score(told: Description, claims: Sequence[Fact]) -> float:
    """From 0 to 1: the share of the new facts that are told, less one for each false claim."""
    terms = told.terms
    if told.before is not None and same_facts(told.before, told.knowable, terms):
        return 0.0  # or walking into a wall and copying the observation would pay in full
    if contradicts_itself(claims, told.truth, terms):
        return 0.0
    wrong = len(false_claims(set(claims), told.truth, terms))
    if new := unmatched(told.knowable, told.before or (), terms):
        return max(0, len(new) - len(unmatched(new, claims, terms)) - wrong) / len(new)
    # Nothing is in view, or things have only left it. Silence does not say so.
    if told.knowable or claims:
        return float(not wrong and not unmatched(told.knowable, claims, terms))
    nothing = write_facts((), terms, told.representation)
    return float(told.text.lower().rstrip(".") == nothing.lower().rstrip("."))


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
