"""The stored description of a house: all that its mesh depends on.

Lengths are in metres, with Z up, north along +Y and the floor at z = 0.
"""

from pydantic import BaseModel, ConfigDict

from worldloom.generators.houses.boxes import Box, Facing, collides

Rgb = tuple[int, int, int]

WALL_THICKNESS = 0.2
RELIEF = 0.04  # how far frames, trim and art may stand out from a wall or a ceiling
DADO_HEIGHT = 1.0


class Spec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Finish(Spec):
    """A texture, as the name of its painter and that painter's inputs."""

    pattern: str
    colours: tuple[Rgb, ...]
    seed: int = 0
    period: float = 1.0  # metres between repeats, on walls, floors and ceilings


class Room(Spec):
    """One room of a `House`: its extent, finishes and light."""

    kind: str
    bounds: tuple[float, float, float, float]  # x0, y0, x1, y1, from wall face to wall face
    floor: Finish
    ceiling: Finish
    wall: Finish
    feature_wall: tuple[Facing, Finish] | None  # the wall that faces this way differs
    dado: Finish | None  # the lower part of the other walls
    beams: int
    lamp: tuple[float, float]  # where the ceiling light is
    light: Rgb

    def box(self, height: float) -> Box:
        x0, y0, x1, y1 = self.bounds
        return x0, y0, 0.0, x1, y1, height

    def wall_on(self, facing: Facing) -> Finish:
        if self.feature_wall and self.feature_wall[0] == facing:
            return self.feature_wall[1]
        return self.wall

    def dado_on(self, facing: Facing) -> Finish | None:
        return None if self.feature_wall and self.feature_wall[0] == facing else self.dado


class Door(Spec):
    """An open doorway. Its box is the hole in the wall; it faces from one room to the other."""

    rooms: tuple[int, int]
    box: Box
    facing: Facing


class Fitting(Spec):
    """Something with its back to a wall of a room."""

    room: int
    box: Box
    facing: Facing


class FrontDoor(Fitting):
    """Always shut, since nothing lies behind it."""

    rgb: Rgb


class Window(Fitting):
    """Its box is the recess in the wall, with the view painted on the back."""

    view: Finish
    panes: tuple[int, int]  # across and up
    curtains: Rgb | None


class Art(Fitting):
    picture: Finish
    frame: Rgb


class Rug(Spec):
    room: int
    box: Box
    design: Finish


class Furniture(Spec):
    """Any named object: on the floor, on another object, on a wall or hung from the ceiling."""

    name: str
    colour: str  # the word for `rgb`
    room: int
    box: Box
    facing: Facing
    rgb: Rgb
    accent: Rgb
    variant: int


class House(Spec):
    """A procedural house: the spec that `draw_house` samples and `build_mesh` builds."""

    height: float
    trim: Rgb
    rooms: tuple[Room, ...]
    doors: tuple[Door, ...]
    front_door: FrontDoor | None
    windows: tuple[Window, ...]
    art: tuple[Art, ...]
    rugs: tuple[Rug, ...]
    furniture: tuple[Furniture, ...]

    def is_free(self, x: float, y: float, z: float, margin: float = 0.0) -> bool:
        """Whether a cube reaching `margin` from the point is indoors and clear of furniture.

        Frames, trim and rugs are not obstacles: a margin above `RELIEF` clears them.
        """
        return self.fits((x - margin, y - margin, z - margin, x + margin, y + margin, z + margin))

    def fits(self, box: Box) -> bool:
        """Whether a box is indoors and clear of furniture."""
        reach = max(box[3] - box[0], box[4] - box[1])
        spaces = [room.box(self.height) for room in self.rooms]
        spaces += [_passage(door, reach) for door in self.doors]
        return any(_holds(space, box) for space in spaces) and not collides(
            box, [piece.box for piece in self.furniture]
        )


def _passage(door: Door, reach: float) -> Box:
    """A doorway drawn out into both rooms, so that it can hold a box that is part way through."""
    x0, y0, z0, x1, y1, z1 = door.box
    if door.facing in ("north", "south"):
        return x0, y0 - reach, z0, x1, y1 + reach, z1
    return x0 - reach, y0, z0, x1 + reach, y1, z1


def _holds(outer: Box, inner: Box) -> bool:
    return all(
        outer[axis] <= inner[axis] and inner[axis + 3] <= outer[axis + 3] for axis in (0, 1, 2)
    )
