"""What the grid worlds share."""

from collections.abc import Sequence

Cell = tuple[int, int]  # row and column, from the top left

DIRECTIONS: dict[str, Cell] = {"Left": (0, -1), "Down": (1, 0), "Right": (0, 1), "Up": (-1, 0)}


def up_to_symmetry(rows: Sequence[str]) -> str:
    """The same text for a grid and for each of its rotations and reflections."""
    forms = []
    for _ in range(4):
        rows = ["".join(column) for column in zip(*reversed(rows), strict=True)]
        forms += ["/".join(rows), "/".join(reversed(rows))]
    return min(forms)
