"""Keeping the right option from standing out where it cannot be picked last.

A move in a dialogue is fixed by its path, and some moves are likelier than others given the poses
and the moves so far. So each trait of an option has a balance: how much more often it was right
than chance would have it. Distractors are chosen to bring the balances back to zero, and at zero
a classifier over these traits has nothing to learn.
"""

import itertools
import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

Traits = Sequence[Hashable]


class DistractorBalancer:
    def __init__(self) -> None:
        self.offers = 0
        self._balance: Counter[Hashable] = Counter()
        self._seen: Counter[Hashable] = Counter()

    def bias(self, traits: Iterable[Hashable]) -> float:
        """How strongly an option's traits have so far pointed to the right one."""
        return sum(self._balance[trait] / math.sqrt(self._seen[trait] + 4) for trait in traits)

    def note(self, right: Traits, wrong: Sequence[Traits]) -> None:
        self.offers += 1
        self._seen.update(itertools.chain(right, *wrong))
        for trait in right:
            self._balance[trait] += len(wrong)
        for traits in wrong:
            self._balance.subtract(traits)
