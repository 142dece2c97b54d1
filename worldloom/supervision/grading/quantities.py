"""Scoring an estimated quantity by mean relative accuracy, as VSI-Bench does."""

import re

import numpy as np

from worldloom.supervision.grading.answers import numbers_in, read_number

_TOLERANCES = np.linspace(0.5, 0.05, 10)
_METRES = {"cm": 0.01, "centimet": 0.01, "mm": 0.001, "millimet": 0.001, "inch": 0.0254}
_METRES |= dict.fromkeys(("ft", "feet", "foot"), 0.3048)
_LENGTH = re.compile(rf"([\d.]*\d)[\s*]*({'|'.join(_METRES)})", re.IGNORECASE)


def mean_relative_accuracy(predictions: np.ndarray, truths: np.ndarray) -> np.ndarray:
    """For each prediction, the share of the tolerances 5%, 10%, …, 50% that its error is below."""
    errors = np.abs(predictions - truths)[..., None]
    return ((errors < _TOLERANCES * np.abs(truths)[..., None]) | (errors == 0)).mean(-1)


def grade_quantity(reply: str, label: str) -> float | None:
    """From 0 to 1, or None if the reply gives no single number. A length is read in metres."""
    if (number := read_number(reply)) is None:
        return None
    units = (unit for digits, unit in _LENGTH.findall(reply) if numbers_in(digits) == (number,))
    number *= _METRES.get(next(units, "").lower(), 1)
    return float(mean_relative_accuracy(np.array(number), np.array(float(label))))
