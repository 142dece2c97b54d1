"""Axis-aligned boxes, and frames in which anything can be laid out as if it faced north."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

Span = tuple[float, float]
Box = tuple[float, float, float, float, float, float]  # x0, y0, z0, x1, y1, z1
Facing = Literal["north", "west", "south", "east"]

FACINGS: tuple[Facing, ...] = ("north", "west", "south", "east")  # anticlockwise from +Y
DIRECTIONS: dict[Facing, tuple[int, int]] = {
    "north": (0, 1),
    "west": (-1, 0),
    "south": (0, -1),
    "east": (1, 0),
}
TOUCHING = 1e-6


def turned(facing: Facing, quarter_turns: int) -> Facing:
    return FACINGS[(FACINGS.index(facing) + quarter_turns) % 4]


def collides(box: Box, others: Iterable[Box]) -> bool:
    """Whether the box shares volume with any of the others. Touching does not count."""
    x0, y0, z0 = box[0] + TOUCHING, box[1] + TOUCHING, box[2] + TOUCHING
    x1, y1, z1 = box[3] - TOUCHING, box[4] - TOUCHING, box[5] - TOUCHING
    for a0, b0, c0, a1, b1, c1 in others:
        if x0 < a1 and a0 < x1 and y0 < b1 and b0 < y1 and z0 < c1 and c0 < z1:
            return True
    return False


def widened(box: Box, margin: float) -> Box:
    """The box grown on its four upright sides."""
    x0, y0, z0, x1, y1, z1 = box
    return x0 - margin, y0 - margin, z0, x1 + margin, y1 + margin, z1


def enclosing(boxes: Iterable[Box]) -> Box:
    x0, y0, z0, x1, y1, z1 = zip(*boxes, strict=True)
    return min(x0), min(y0), min(z0), max(x1), max(y1), max(z1)


def to_millimetres(box: Box) -> Box:
    """Rounded so that specs are short, and faces that should meet do so exactly."""
    x0, y0, z0, x1, y1, z1 = [round(value * 1000) / 1000 for value in box]
    return x0, y0, z0, x1, y1, z1


class Frame(NamedTuple):
    """Coordinates within a box: across its back, out from its back, and up from the floor.

    The back of a room's frame is one of its walls, and the frame faces into the room.
    """

    box: Box
    facing: Facing

    @property
    def width(self) -> float:
        x0, y0, _, x1, y1, _ = self.box
        return x1 - x0 if self.facing in ("north", "south") else y1 - y0

    @property
    def depth(self) -> float:
        x0, y0, _, x1, y1, _ = self.box
        return y1 - y0 if self.facing in ("north", "south") else x1 - x0

    def place(self, across: Span, out: Span, up: Span) -> Box:
        """The box in the world that has these extents in the frame."""
        x0, y0, _, x1, y1, _ = self.box
        (left, right), (back, front), (low, high) = across, out, up
        match self.facing:
            case "north":
                return x0 + left, y0 + back, low, x0 + right, y0 + front, high
            case "west":
                return x1 - front, y0 + left, low, x1 - back, y0 + right, high
            case "south":
                return x1 - right, y1 - front, low, x1 - left, y1 - back, high
            case "east":
                return x0 + back, y1 - right, low, x0 + front, y1 - left, high

    def across(self, box: Box) -> Span:
        """The stretch of the frame's back that a box in the world lies along."""
        x0, y0, _, x1, y1, _ = self.box
        match self.facing:
            case "north":
                return box[0] - x0, box[3] - x0
            case "west":
                return box[1] - y0, box[4] - y0
            case "south":
                return x1 - box[3], x1 - box[0]
            case "east":
                return y1 - box[4], y1 - box[1]
