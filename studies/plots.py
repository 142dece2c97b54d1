"""A study's plot as SVG: learning curves, success against the horizon, or scores with intervals."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from studies.tables import by_arm, estimate
from worldloom.core.settings import Json

# Safe for the colour-blind.
_COLOURS = ("#666666", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00")
_WIDTH, _HEIGHT = 250, 200  # of a panel's axes
_LEFT, _TOP, _GAP, _LEGEND = 45, 40, 55, 130


def plot(cases: Mapping[str, Sequence[Json]]) -> str:
    panels = [panel for case, runs in cases.items() for panel in _panels(case, runs)]
    width = _LEFT + len(panels) * (_WIDTH + _GAP) + _LEGEND
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{_TOP + _HEIGHT + 45}" '
        'font-family="DejaVu Sans, sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    for number, panel in enumerate(panels):
        corner = f"{_LEFT + number * (_WIDTH + _GAP)} {_TOP}"
        parts += [f'<g transform="translate({corner})">', *panel, "</g>"]
    for number, arm in enumerate(by_arm(next(iter(cases.values())))):
        x, y = width - _LEGEND - 30, _TOP + 10 + 20 * number
        parts.append(f'<path d="M{x} {y - 4}h18" stroke="{_COLOURS[number]}" stroke-width="3"/>')
        parts.append(_text(x + 24, y, arm, "start"))
    return "\n".join([*parts, "</svg>\n"])


def _panels(case: str, runs: Sequence[Json]) -> Iterator[Iterator[str]]:
    arms = by_arm(runs).values()
    if not any(run["curve"] for run in runs):
        for split in (name for name in ("test", "transfer") if name in runs[0]):
            yield _bars(f"{case}: {split}", [*arms], split)
        return
    most = max(run["steps"] for run in runs)
    # An arm that does not learn is a level line.
    curves = [
        [run["curve"] or [[at, run["validation"]["all"]] for at in (0, most)] for run in own]
        for own in arms
    ]
    yield _lines(f"{case}: validation success", "environment steps", curves)
    horizons = sorted(int(name[8:]) for name in runs[0]["test"] if name.startswith("horizon/"))
    if len(horizons) > 1:
        curves = [
            [[[turns, run["test"][f"horizon/{turns}"]] for turns in horizons] for run in own]
            for own in arms
        ]
        yield _lines(f"{case}: test success", "test-time horizon", curves)


def _lines(title: str, label: str, arms: Sequence[Sequence[object]]) -> Iterator[str]:
    """For each arm, the mean and the range of its seeds' curves."""
    arrays = [np.array(curves) for curves in arms]
    most = max(curves[..., 0].max() for curves in arrays)

    def points(across: np.ndarray, scores: np.ndarray) -> list[str]:
        places = zip(_WIDTH * across / most, _HEIGHT * (1 - scores), strict=True)
        return [f"{x:.1f},{y:.1f}" for x, y in places]

    yield from _axes(title, label)
    for share in (0, 0.5, 1):
        yield _text(_WIDTH * share, _HEIGHT + 18, f"{share * most:,.0f}")
    for curves, colour in zip(arrays, _COLOURS, strict=False):
        across, scores = curves[..., 0].mean(0), curves[..., 1]
        band = " ".join(points(across, scores.min(0)) + points(across, scores.max(0))[::-1])
        line = " ".join(points(across, scores.mean(0)))
        yield f'<polygon points="{band}" fill="{colour}" opacity="0.12"/>'
        yield f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2"/>'


def _bars(title: str, arms: Sequence[Sequence[Json]], split: str) -> Iterator[str]:
    yield from _axes(title, "with 95% intervals")
    for number, (runs, colour) in enumerate(zip(arms, _COLOURS, strict=False)):
        value, *ends = estimate(runs, split)
        x, (low, high) = _WIDTH * (number + 0.5) / len(arms), (end or value for end in ends)
        bar = f"M{x:.1f} {_HEIGHT}v{-_HEIGHT * value:.1f}"
        yield f'<path d="{bar}" stroke="{colour}" stroke-width="40"/>'
        whisker = f"M{x:.1f} {_HEIGHT * (1 - low):.1f}V{_HEIGHT * (1 - high):.1f}"
        yield f'<path d="{whisker}" stroke="black" stroke-width="2"/>'


def _axes(title: str, label: str) -> Iterator[str]:
    yield _text(_WIDTH / 2, -14, title)
    yield _text(_WIDTH / 2, _HEIGHT + 36, label)
    for share in (0, 0.25, 0.5, 0.75, 1):
        yield f'<path d="M0 {_HEIGHT * (1 - share):g}h{_WIDTH}" stroke="#ddd"/>'
        yield _text(-6, _HEIGHT * (1 - share) + 4, f"{share:.0%}", "end")


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}">{text}</text>'
