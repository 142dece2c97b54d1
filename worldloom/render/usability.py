"""Whether a view shows enough of a scene to enter a sample."""

import math

import numpy as np

from worldloom.core.compiled import compiled
from worldloom.render.rasteriser import View

MOST_VOID = 0.5  # Share of the view.
MOST_BACK_FACES = 0.3  # Share of what was hit.
AGAINST_THE_LENS = 0.4  # Metres.
MOST_AGAINST_THE_LENS = 0.7  # Share of what was hit.
LEAST_DETAIL = 0.08  # Share of the patches.

_PATCHES = 16  # A side. Judging this coarse grid gives the same verdict at any resolution.
_SAMPLES = 4  # A side of a patch, at most.
_STEP = 12  # Levels of 255 by which a patch must differ from a neighbour to count as detail.


def flaw_of(view: View) -> str | None:
    """None for a usable view, or else "void", "inside" or "featureless"."""
    hit, pressed, detail = _measure(view.colour, view.depth)
    if 1 - hit > MOST_VOID:
        return "void"
    if view.back_share > MOST_BACK_FACES * hit or pressed > MOST_AGAINST_THE_LENS * hit:
        return "inside"
    if detail < LEAST_DETAIL:
        return "featureless"
    return None


@compiled
def _measure(colour: np.ndarray, depth: np.ndarray) -> tuple[float, float, float]:
    """The shares of the view that show anything, that touch the lens, and that have detail."""
    height, width = depth.shape
    samples = max(1, min(_SAMPLES, min(height, width) // _PATCHES))
    side = _PATCHES * samples
    patches = np.zeros((_PATCHES, _PATCHES, 4))  # Sums of red, green, blue, and hits.
    hit = pressed = 0
    for row in range(side):
        y = (2 * row + 1) * height // (2 * side)
        for column in range(side):
            x = (2 * column + 1) * width // (2 * side)
            if depth[y, x] > 0:
                hit += 1
                pressed += depth[y, x] < AGAINST_THE_LENS
                for channel in range(3):
                    patches[row // samples, column // samples, channel] += colour[y, x, channel]
                patches[row // samples, column // samples, 3] += 1
    detailed = 0
    for row in range(_PATCHES - 1):
        for column in range(_PATCHES - 1):
            step = 0.0
            for dy in range(2):
                dx = 1 - dy
                here, there = patches[row, column, 3], patches[row + dy, column + dx, 3]
                if here and there:
                    for channel in range(3):
                        step = max(
                            step,
                            math.fabs(
                                patches[row, column, channel] / here
                                - patches[row + dy, column + dx, channel] / there
                            ),
                        )
            detailed += step > _STEP
    return hit / side**2, pressed / side**2, detailed / (_PATCHES - 1) ** 2
