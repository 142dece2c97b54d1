"""Finding claims about things in running text, and holding them to a few states."""

import re
from collections.abc import Iterator, Sequence

from worldloom.agents.rewards.exact import false_claims, relations
from worldloom.core.facts import Fact, Terms, origin_among
from worldloom.core.representations import parse_facts

_SENTENCE_END = re.compile(r"\.(?!\d)|[;:!?\n]")
_CLAUSE_END = re.compile(r",| (?:and|so|then|but|because|since|which|while|after|now)\b|$")
_FILLER = re.compile(r"^(?:now|then|still|currently|directly|just) ")
_LONGEST_CLAIM = 300  # characters; a model that repeats itself writes sentences without end
_TUPLE = re.compile(r"at \((-?\d{1,9}(?:\.\d+)?(?:, ?-?\d{1,9}(?:\.\d+)?)*)\)")


def verdicts(text: str, states: Sequence[Sequence[Fact]], terms: Terms) -> Iterator[bool]:
    """For each claim that is understood, whether it holds in any of the states.

    Running text moves between before and after with no sign that could be relied on.
    """
    things = sorted({fact.thing for facts in states for fact in facts}, key=len, reverse=True)
    subject = re.compile(rf"\b({'|'.join(map(re.escape, things))}) (?:is|will be) ")
    for sentence in _SENTENCE_END.split(text.lower()) if things else ():
        sentence = " ".join(sentence.split())
        for match in subject.finditer(sentence):
            rest = _FILLER.sub("", sentence[match.end() : match.end() + _LONGEST_CLAIM])
            ends = [end.start() for end in _CLAUSE_END.finditer(rest)]
            for clause in (rest[:end] for end in reversed(ends)):
                held = [_holds(match[1], clause, facts, terms) for facts in states]
                if None not in held:
                    yield any(held)
                    break


def _holds(thing: str, clause: str, facts: Sequence[Fact], terms: Terms) -> bool | None:
    """None if the clause is not understood."""
    if numbers := _TUPLE.fullmatch(clause):
        claims = [Fact(thing, tuple(map(float, numbers[1].split(","))))]
    else:
        claims = parse_facts(f"{thing} is {clause}", terms, "natural", origin_among(facts, terms))
    if claims:
        return not false_claims(claims, facts, terms)
    if sides := _sides(clause, terms):
        placed = (relation.sides for relation in relations(facts, terms) if relation.thing == thing)
        return any(all(true[axis] == side for axis, side in sides) for true in placed)
    return None


def _sides(clause: str, terms: Terms) -> list[tuple[int, int]]:
    """The axes and signs of a clause with no numbers, such as "above and left of the player"."""
    axis_words = {
        word.removesuffix(" of"): (number, sign)
        for number, axis in enumerate(terms.axes)
        for word, sign in ((axis.less, -1), (axis.more, 1))
    }
    sides, ending, rest = clause.rpartition(f" the {terms.origin}")
    words = [part.removeprefix("to the ").removesuffix(" of") for part in sides.split(" and ")]
    is_understood = ending and not rest and all(word in axis_words for word in words)
    return [axis_words[word] for word in words] if is_understood else []
