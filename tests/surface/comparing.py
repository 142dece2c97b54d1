"""The pinned surface, and whether a difference from it adds something or breaks something.

A line of a pin names a thing and states facts about it. Most facts are promises, which may be added
and not taken back. `required` and bounds are demands on the user, for which the reverse holds.
"""

import math
from pathlib import Path
from typing import NamedTuple

Surface = dict[str, list[str]]

PINS = Path(__file__).with_name("pinned")
REQUIRED = "required"
_BETWEEN = " | "
_LOWER, _UPPER = ("at least ", "above "), ("at most ", "below ")


class Changes(NamedTuple):
    broken: list[str]
    added: list[str]


def read_pin(part: str) -> Surface:
    lines = (PINS / f"{part}.txt").read_text(encoding="utf-8").splitlines()
    return {subject: facts for subject, *facts in (line.split(_BETWEEN) for line in lines)}


def write_pin(part: str, surface: Surface) -> None:
    lines = (_BETWEEN.join([subject, *facts]) + "\n" for subject, facts in sorted(surface.items()))
    (PINS / f"{part}.txt").write_text("".join(lines), encoding="utf-8")


def compare(pinned: Surface, today: Surface) -> Changes:
    """What lies within a thing that came or went is not listed."""
    changes = Changes([], [])
    for subject in sorted(pinned.keys() | today.keys()):
        holder = subject.rpartition(".")[0]
        if (holder in pinned) != (holder in today):
            continue
        if subject not in today:
            changes.broken.append(f"{subject} is gone")
        elif subject not in pinned:
            if REQUIRED in today[subject]:
                changes.broken.append(f"{subject} is new, and required")
            else:
                changes.added.append(f"{subject} is new")
        elif (before := set(pinned[subject])) != (now := set(today[subject])):
            said = f"{subject}: [{_listed(before - now)}] has become [{_listed(now - before)}]"
            (changes.added if _keeps(before, now) else changes.broken).append(said)
    return changes


def _keeps(before: set[str], now: set[str]) -> bool:
    """Whether all that worked before still does."""
    promises = {fact for fact in before if not fact.startswith((REQUIRED, *_LOWER, *_UPPER))}
    return (
        promises <= now
        and REQUIRED not in now - before
        and _bound(now, _LOWER, -1) >= _bound(before, _LOWER, -1)
        and _bound(now, _UPPER, 1) >= _bound(before, _UPPER, 1)
    )


def _bound(facts: set[str], words: tuple[str, str], sign: int) -> tuple[float, bool]:
    """Greater is looser."""
    bounds = (fact for fact in facts if fact.startswith(words))
    found = ((sign * float(fact.split()[-1]), fact.startswith(words[0])) for fact in bounds)
    return min(found, default=(math.inf, True))


def _listed(facts: set[str]) -> str:
    return ", ".join(sorted(facts))
