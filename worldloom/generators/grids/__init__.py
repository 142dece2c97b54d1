"""What the grid worlds share: cells, boards as states, and images made of tiles."""

from worldloom.generators.grids.cells import DIRECTIONS, Cell, up_to_symmetry

__all__ = ["DIRECTIONS", "Cell", "up_to_symmetry"]
