"""What the grid worlds share: cells, boards as states, and images made of tiles."""

from collections.abc import Sequence

Cell = tuple[int, int]  # row and column, from the top left

DIRECTIONS: dict[str, Cell] = {"Left": (0, -1), "Down": (1, 0), "Right": (0, 1), "Up": (-1, 0)}
SIDES = {"Left": "left of", "Down": "below", "Right": "right of", "Up": "above"}


def up_to_symmetry(rows: Sequence[str]) -> str:
    """The same text for a grid and for each of its rotations and reflections."""
    cells, width = "".join(rows), len(rows[0])
    columns = [cells[column::width] for column in range(width)]
    forms = ["/".join(lines) for lines in (rows, rows[::-1], columns, columns[::-1])]
    return min(*forms, *[form[::-1] for form in forms])


def beyond(cell: Cell, action: str, steps: int = 1) -> Cell:
    """The cell that lies a number of steps in an action's direction."""
    rows, columns = DIRECTIONS[action]
    return cell[0] + steps * rows, cell[1] + steps * columns


def cell_text(cell: Cell) -> str:
    return f"row {cell[0]}, column {cell[1]}"
