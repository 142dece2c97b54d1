"""Text as the baselines read it: words, bags of words, and overlap."""

import functools
import itertools
import math
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

_NUMBER = re.compile(r"(?<![\w.])-?\d+(?:\.\d+)?")
# Symbols other than punctuation count as words, since boards are drawn with them.
_WORD = re.compile(rf"({_NUMBER.pattern})|(\w+|[^\w\s.,:;!?'\"`()\[\]{{}}<>/=|°-])")
_PROSE = re.compile(r"[^\W\d_A-Z]{2}")
_LONGEST_BAG = 600  # words; a longer text loses its middle
_RAREST = 3  # a word in fewer texts than this cannot be both learned and tested
_POSE_NUMBERS = 3


@functools.lru_cache(256)
def normalised(text: str) -> str:
    """Lower-case words between single spaces, with numbers by value, so that `in` finds phrases."""
    found = _WORD.findall(text.casefold())
    return f" {' '.join(word or _by_value(number) for number, word in found)} "


def words(text: str) -> list[str]:
    return normalised(text).split()


def mentions(phrase: str, text: str) -> int:
    """How often a text states a phrase. A list of numbers, such as a pose, may be worded anyhow."""
    numbers = _magnitudes(phrase).split()
    if len(numbers) >= _POSE_NUMBERS and max(map(len, numbers)) > 1:  # digits match by accident
        return _magnitudes(text).count(_magnitudes(phrase))
    return normalised(text).count(normalised(phrase)) if normalised(phrase).strip() else 0


def prose(text: str) -> str:
    """Without the lines that hold no word, such as a board's rows."""
    return "\n".join(filter(_PROSE.search, text.splitlines()))


def bag_of(text: str, prefix: str = "") -> list[str]:
    """Words and pairs of words. `prefix` keeps them apart from those of other text."""
    found = words(text)
    if len(found) > _LONGEST_BAG:
        found = found[: _LONGEST_BAG // 2] + found[-_LONGEST_BAG // 2 :]
    pairs = map(" ".join, itertools.pairwise(["^", *found, "$"]))
    return [prefix + term for term in (*found, *pairs)]


def bag_matrix(bags: Sequence[Sequence[str]], most: int) -> np.ndarray:
    """A row for each bag, and a column of log counts for each of the `most` commonest terms."""
    counted = [Counter(bag) for bag in bags]
    texts_with = Counter(term for counts in counted for term in counts)
    common = (term for term, texts in texts_with.most_common(most) if texts >= _RAREST)
    columns = {term: column for column, term in enumerate(common)}
    matrix = np.zeros((len(bags), len(columns)))
    for row, counts in zip(matrix, counted, strict=True):
        known = [term for term in counts if term in columns]
        row[[columns[term] for term in known]] = [counts[term] for term in known]
    return np.log2(1 + matrix)


def shares_found(options: Sequence[str], text: str) -> list[float]:
    """For each option, the share of its words that the text has, of those that not all have."""
    sets, stated = [set(words(option)) for option in options], set(words(text))
    common = set.intersection(*sets)
    return [len((own - common) & stated) / max(1, len(own - common)) for own in sets]


def likeness(options: Sequence[str]) -> list[float]:
    """For each option, the sum of its Jaccard similarities to the others."""
    sets = [set(words(option)) for option in options]
    return [
        sum(len(own & other) / max(1, len(own | other)) for other in sets if other is not own)
        for own in sets
    ]


def number_in(answer: str) -> float | None:
    """The value of a text that is one number, perhaps with a unit."""
    match = re.fullmatch(rf"\s*({_NUMBER.pattern})\s*[^\d\s]{{0,12}}\s*", answer)
    return float(match[1]) if match and math.isfinite(float(match[1])) else None


@functools.lru_cache(256)
def _magnitudes(text: str) -> str:
    """Without signs and zeros, since (-90, 0, 18) may be worded "90 behind and 18 above"."""
    values = (_by_value(number.lstrip("-")) for number in _NUMBER.findall(text))
    return f" {' '.join(value for value in values if value != '0')} "


def _by_value(number: str) -> str:
    return f"{float(number) + 0:.12g}"  # adding 0 unsigns a -0.0
