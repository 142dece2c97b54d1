"""Reasoning that is true by construction: what each action changes, one after another."""

from collections.abc import Sequence
from typing import NamedTuple

from worldloom.core.facts import Fact, Terms, unmatched


class Foresight(NamedTuple):
    action: str
    facts: Sequence[Fact]  # those that can be foreseen after it
    chance: float


def reasoning_for(present: Sequence[Fact], steps: Sequence[Foresight], terms: Terms) -> str:
    sentences, before = [], present
    for number, (action, after, chance) in enumerate(steps):
        changes = [_told(fact, after) for fact in unmatched(after, before, terms)]
        if not changes:
            is_gone = len(after) < len(before)
            changes = ["less of what I have seen is in view" if is_gone else "I expect no change"]
        odds = f" (a chance of {100 * chance:.3g}%)" if chance < 1 - 1e-9 else ""
        opening = f"Then after {action}" if number else f"After {action}"
        sentences.append(f"{opening}, {' and '.join(changes)}{odds}.")
        before = after
    return " ".join(sentences)


def _told(fact: Fact, among: Sequence[Fact]) -> str:
    if isinstance(fact.value, str):
        return f"the {fact.thing} is {fact.value}"
    alike = sum(thing == fact.thing and not isinstance(value, str) for thing, value in among)
    place = ", ".join(f"{number + 0:g}" for number in fact.value)  # adding 0 unsigns a -0.0
    return f"{'one' if alike > 1 else 'the'} {fact.thing} is at ({place})"
