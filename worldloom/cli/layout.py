"""Tables and paths on a terminal."""

from collections.abc import Iterable, Sequence
from pathlib import Path


def short(url: str) -> str:
    return url.removeprefix(f"{Path.cwd()}/")


def table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print text left-aligned and numbers right-aligned. Nothing is truncated."""
    rows = list(rows)
    if not rows:
        return
    is_text = [isinstance(cell, str) for cell in rows[0]]
    lines = [list(heads), *([_cell(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = zip(line, widths, is_text, strict=True)
        padded = (cell.ljust(width) if left else cell.rjust(width) for cell, width, left in cells)
        print("  " + "   ".join(padded).rstrip())
    print()


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.1%}"
    return f"{value:,}" if isinstance(value, int) else str(value or "-")
