"""The last release's surface, and whether a difference from it breaks a user's program.

A line of a pin names a thing and states facts about it. Most facts are promises, which may be added
and not taken back. `required` and bounds are demands on the user, for which the reverse holds.
"""

import math
import re
from pathlib import Path

from tests.needs import ROOT

Surface = dict[str, list[str]]

PINS = Path(__file__).with_name("pinned")
REQUIRED = "required"
_BETWEEN = " | "
_LOWER, _UPPER = ("at least ", "above "), ("at most ", "below ")


def read_pin(part: str) -> Surface:
    lines = (PINS / f"{part}.txt").read_text(encoding="utf-8").splitlines()
    return {subject: facts for subject, *facts in (line.split(_BETWEEN) for line in lines)}


def write_pin(part: str, surface: Surface) -> None:
    lines = (_BETWEEN.join([subject, *facts]) + "\n" for subject, facts in sorted(surface.items()))
    (PINS / f"{part}.txt").write_text("".join(lines), encoding="utf-8")


def unannounced_breaks(today: dict[str, Surface], changelog: str | None = None) -> list[str]:
    """Breaks whose name is not in the next release's upgrade steps. None excuses a column."""
    changelog = changelog or (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
    unreleased = changelog.split("\n## ")[1]
    steps = unreleased.partition("### Upgrade steps")[2].partition("\n### ")[0]
    announced = set(re.findall(r"[\w-]+", " ".join(re.findall(r"`([^`]*)`", steps))))
    return [
        f"{subject} {problem}"
        for part, surface in today.items()
        for subject, problem in breaks(read_pin(part), surface).items()
        if part == "tables" or subject.rpartition(".")[2] not in announced
    ]


def breaks(pinned: Surface, today: Surface) -> dict[str, str]:
    """What lies within a thing that came or went is not listed."""
    problems = {}
    for subject in sorted(pinned.keys() | today.keys()):
        holder = subject.rpartition(".")[0]
        if (holder in pinned) != (holder in today):
            continue
        if subject not in today:
            problems[subject] = "is gone"
        elif subject not in pinned:
            if REQUIRED in today[subject] and holder in pinned:
                problems[subject] = "is new, and required"
        elif not _keeps(before := set(pinned[subject]), now := set(today[subject])):
            problems[subject] = f"had [{_listed(before - now)}], and has [{_listed(now - before)}]"
    return problems


def _keeps(before: set[str], now: set[str]) -> bool:
    """Whether all that worked before still does."""
    promises = {fact for fact in before if not fact.startswith((REQUIRED, *_LOWER, *_UPPER))}
    if "takes array" in now - before:  # its bounds are on the new form's length
        now = now - {fact for fact in now - before if fact.startswith((*_LOWER, *_UPPER))}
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
