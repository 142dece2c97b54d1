"""Whether a view shows enough of a scene to enter a sample."""

import numpy as np

from worldloom.core.util.compiled import compiled
from worldloom.render.rasteriser import View

MOST_VOID = 0.5  # Share of the view.
MOST_BACK_FACES = 0.3  # Share of what was hit.
AGAINST_THE_LENS = 0.4  # Metres.
MOST_AGAINST_THE_LENS = 0.7  # Share of what was hit.
LEAST_DETAIL = 0.18  # Share of the patches that stand out from a neighbour; one edge gives 0.125.

# Views of every size are judged on the same grid of 32×32 pixels, averaged into 8×8 patches. That
# makes the verdict nearly independent of resolution, and averages away the grain of a bare floor.
_PATCHES, _PATCH_SIDE = 8, 4
_SAMPLES = _PATCHES * _PATCH_SIDE
_CONTRAST = 18  # Levels of 255, in any channel, by which a patch stands out.


def flaw_of(view: View) -> str | None:
    """None for a usable view, or else "void", "inside" or "featureless"."""
    hit, pressed, detail = _measure(view.pixels, view.depth)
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
    sums = np.zeros((_PATCHES, _PATCHES, 3))
    hits = np.zeros((_PATCHES, _PATCHES))
    hit = pressed = 0
    for row in range(_SAMPLES):
        y = (2 * row + 1) * height // (2 * _SAMPLES)
        for column in range(_SAMPLES):
            x = (2 * column + 1) * width // (2 * _SAMPLES)
            if depth[y, x] > 0:  # The outline of a hole is not detail.
                hit += 1
                pressed += depth[y, x] < AGAINST_THE_LENS
                hits[row // _PATCH_SIDE, column // _PATCH_SIDE] += 1
                for channel in range(3):
                    sums[row // _PATCH_SIDE, column // _PATCH_SIDE, channel] += colour[
                        y, x, channel
                    ]

    detailed = 0
    for row in range(_PATCHES):
        for column in range(_PATCHES):
            right, below = (
                (row, min(column + 1, _PATCHES - 1)),
                (min(row + 1, _PATCHES - 1), column),
            )
            here = (row, column)
            detailed += _differ(sums, hits, here, right) or _differ(sums, hits, here, below)
    return hit / _SAMPLES**2, pressed / _SAMPLES**2, detailed / _PATCHES**2


@compiled
def _differ(sums: np.ndarray, hits: np.ndarray, a: tuple[int, int], b: tuple[int, int]) -> bool:
    if not (hits[a] and hits[b]):
        return False
    largest = 0.0
    for channel in range(3):
        largest = max(largest, abs(sums[a][channel] / hits[a] - sums[b][channel] / hits[b]))
    return largest > _CONTRAST
