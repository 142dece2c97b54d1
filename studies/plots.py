"""A study's learning curves as SVG: a panel for each case, and a line for each arm."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from studies.tables import by_arm
from worldloom.core.settings import Json

_COLOURS = ("#666666", "#0072b2", "#d55e00", "#009e73", "#cc79a7")  # safe for the colour-blind
_WIDTH, _HEIGHT = 250, 200  # of a panel's axes
_LEFT, _TOP, _GAP, _LEGEND = 45, 55, 55, 130


def plot(cases: Mapping[str, Sequence[Json]]) -> str:
    width = _LEFT + len(cases) * (_WIDTH + _GAP) + _LEGEND
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{_TOP + _HEIGHT + 45}" '
        'font-family="DejaVu Sans, sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        _text(8, 18, "Validation success: the seeds' mean and range", "start"),
    ]
    for number, (case, runs) in enumerate(cases.items()):
        corner = f"{_LEFT + number * (_WIDTH + _GAP)} {_TOP}"
        parts += [f'<g transform="translate({corner})">', *_panel(case, runs), "</g>"]
    for number, arm in enumerate(by_arm(next(iter(cases.values())))):
        x, y = width - _LEGEND - 30, _TOP + 10 + 20 * number
        parts.append(f'<path d="M{x} {y - 4}h18" stroke="{_COLOURS[number]}" stroke-width="3"/>')
        parts.append(_text(x + 24, y, arm, "start"))
    return "\n".join([*parts, "</svg>\n"])


def _panel(case: str, runs: Sequence[Json]) -> Iterator[str]:
    most = max(run["steps"] for run in runs)

    def points(steps: np.ndarray, scores: np.ndarray) -> list[str]:
        places = zip(_WIDTH * steps / most, _HEIGHT * (1 - scores), strict=True)
        return [f"{x:.1f},{y:.1f}" for x, y in places]

    yield _text(_WIDTH / 2, -10, case)
    yield _text(_WIDTH / 2, _HEIGHT + 36, "environment steps")
    for share in (0, 0.25, 0.5, 0.75, 1):
        yield f'<path d="M0 {_HEIGHT * (1 - share):g}h{_WIDTH}" stroke="#ddd"/>'
        yield _text(-6, _HEIGHT * (1 - share) + 4, f"{share:.0%}", "end")
    for share in (0, 0.5, 1):
        yield _text(_WIDTH * share, _HEIGHT + 18, f"{share * most:,.0f}")
    for number, own in enumerate(by_arm(runs).values()):
        # An arm that does not learn is a level line.
        curves = np.array(
            [run["curve"] or [[at, run["validation"]["all"]] for at in (0, most)] for run in own]
        )
        steps, scores, colour = curves[..., 0].mean(0), curves[..., 1], _COLOURS[number]
        band = " ".join(points(steps, scores.min(0)) + points(steps, scores.max(0))[::-1])
        line = " ".join(points(steps, scores.mean(0)))
        yield f'<polygon points="{band}" fill="{colour}" opacity="0.15"/>'
        yield f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2"/>'


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}">{text}</text>'
