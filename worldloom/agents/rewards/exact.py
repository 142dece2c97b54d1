"""Descriptions, checked against the environment's facts."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from worldloom.agents.rewards.descriptions import DescriptionReward, descriptions_in
from worldloom.agents.rewards.published import published_f1
from worldloom.agents.rewards.reward import Earnings, PlayedTurn
from worldloom.core.facts import Fact, Terms, agree, unmatched


class Exact(DescriptionReward):
    """Compares what a reply claims with the environment's facts, and needs no model."""

    def pay(self, turn: PlayedTurn) -> Earnings:
        rewards, scores = {}, {}
        for told in descriptions_in(turn):
            score = exact_score(told.claims, told.asked, told.truth, told.terms)
            rewards[told.component] = self.weight(told) * score
            scores[f"{told.component}_f1"] = published_f1(told.claims, told.truth, told.terms)
        return Earnings(rewards, scores)


def exact_score(
    claims: Sequence[Fact], asked: Sequence[Fact], truth: Sequence[Fact], terms: Terms
) -> float:
    """From 0 to 1: the share of the facts asked for that are told, less one for each false claim.

    Where nothing is asked there is nothing to earn, or walking into a wall would pay in full.
    """
    if not asked or contradicts_itself(claims, truth, terms):
        return 0.0
    told = len(asked) - len(unmatched(asked, claims, terms))
    return max(0, told - len(false_claims(set(claims), truth, terms))) / len(asked)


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
