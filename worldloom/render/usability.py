"""Whether a view shows enough of a scene to enter a sample."""

import numpy as np

from worldloom.core.util.compiled import compiled
from worldloom.render.rasteriser import View

MOST_VOID = 0.2  # Share of the view.
MOST_BACK_FACES = 0.3  # Share of what was hit.
AGAINST_THE_LENS = 0.4  # Metres.
MOST_AGAINST_THE_LENS = 0.7  # Share of what was hit.
LEAST_DETAIL = 0.18  # Share of the patches that stand out from a neighbour; one edge gives 0.125.
# A close-up is a plane that is nearer than these metres, and fills this share of what was hit.
CLOSE_UPS = ((2.0, 0.8), (1.0, 0.6))

# Views of every size are judged on the same grid of 32×32 pixels, averaged into 8×8 patches. That
# makes the verdict nearly independent of resolution, and averages away the grain of a bare floor.
_PATCHES, _PATCH_SIDE = 8, 4
_SAMPLES = _PATCHES * _PATCH_SIDE
_CONTRAST = 18  # Levels of 255, in any channel, by which a patch stands out.
_FLATNESS = 0.06  # Of its depth, by which a point may miss a plane. Frames and handles stay on it.
_BASELINE = 10  # Samples between the three points through which a plane is tried.


def flaw_of(view: View) -> str | None:
    """None for a usable view, or else "void", "inside", "featureless" or "close_up"."""
    hit, pressed, detail = _measure(view.pixels, view.depth)
    if 1 - hit > MOST_VOID:
        return "void"
    if view.back_share > MOST_BACK_FACES * hit or pressed > MOST_AGAINST_THE_LENS * hit:
        return "inside"
    if detail < LEAST_DETAIL:
        return "featureless"
    share, metres = _largest_plane(view.depth)
    if any(metres < nearest and share >= least for nearest, least in CLOSE_UPS):
        return "close_up"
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
def _largest_plane(depth: np.ndarray) -> tuple[float, float]:
    """The largest share of what was hit that lies on one plane, and the mean depth of that part.

    On a plane, inverse depth is linear in a pixel's row and column, whatever the lens.
    """
    centres = 2 * np.arange(_SAMPLES) + 1
    ys, xs = centres * depth.shape[0] // (2 * _SAMPLES), centres * depth.shape[1] // (2 * _SAMPLES)
    share = metres = 0.0
    for row in range(1, _SAMPLES - _BASELINE, _BASELINE // 2):
        for column in range(1, _SAMPLES - _BASELINE, _BASELINE // 2):
            y0, x0, y1, x1 = ys[row], xs[column], ys[row + _BASELINE], xs[column + _BASELINE]
            if y0 == y1 or x0 == x1 or not (depth[y0, x0] and depth[y1, x0] and depth[y0, x1]):
                continue
            corner = 1 / depth[y0, x0]
            down = (1 / depth[y1, x0] - corner) / (y1 - y0)
            across = (1 / depth[y0, x1] - corner) / (x1 - x0)
            hit, flat, total = 0, 0, 0.0
            for y in ys[::2]:
                for x in xs[::2]:
                    z = depth[y, x]
                    hit += z > 0
                    if abs((corner + down * (y - y0) + across * (x - x0)) * z - 1) < _FLATNESS:
                        flat += 1
                        total += z
            if flat > share * hit:
                share, metres = flat / hit, total / flat
    return share, metres


@compiled
def _differ(sums: np.ndarray, hits: np.ndarray, a: tuple[int, int], b: tuple[int, int]) -> bool:
    if not (hits[a] and hits[b]):
        return False
    largest = 0.0
    for channel in range(3):
        largest = max(largest, abs(sums[a][channel] / hits[a] - sums[b][channel] / hits[b]))
    return largest > _CONTRAST
