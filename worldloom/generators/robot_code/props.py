"""The things of the exam: what is stored of each, and its body for MuJoCo. Lengths are metres."""

import math
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from worldloom.generators.manipulation.mjcf import Rgb, Vector, block, element, geom
from worldloom.generators.manipulation.spec import Spec

Name = Literal[
    "red cube",
    "green cube",
    "blue cube",
    "marker",
    "block",
    "socket",
    "bin",
    "lane",
    "target",
    "puck",
    "bar",
    "post",
]
_Length = Annotated[float, Field(ge=-1, le=1)]  # millimetres by mistake would wreck the physics


class Prop(Spec):
    """A thing at the start of an episode. Agents are never told the last three fields."""

    name: Name
    x: _Length
    y: _Length
    above: _Length = 0.0  # from the table to its underside
    yaw: Annotated[float, Field(ge=-math.tau, le=math.tau)] = 0.0
    mass: Annotated[float, Field(ge=0.001, le=100)] = 0.06
    friction: Annotated[float, Field(ge=0, le=10)] = 0.5
    offset: _Length = 0.0  # of its centre of mass from its middle, along its length


class Kind(NamedTuple):
    rgb: Rgb
    size: Vector  # its length lies along x before it is turned
    form: Literal["loose", "fixed", "hollow", "slippery", "paint", "ghost"]
    wall: float = 0.0  # the thickness of a hollow one's sides


_RED, _GREEN, _BLUE = (222, 48, 44), (48, 176, 76), (44, 112, 228)
_YELLOW, _PURPLE, _ICE = (244, 216, 40), (150, 70, 206), (226, 242, 255)
_CUBE = (0.04, 0.04, 0.04)
KINDS: dict[str, Kind] = {
    "red cube": Kind(_RED, _CUBE, "loose"),
    "green cube": Kind(_GREEN, _CUBE, "loose"),
    "blue cube": Kind(_BLUE, _CUBE, "loose"),
    "marker": Kind(_RED, (0.03, 0.03, 0.03), "ghost"),
    "block": Kind(_YELLOW, (0.06, 0.03, 0.05), "loose"),
    "socket": Kind(_PURPLE, (0.09, 0.06, 0.02), "hollow", wall=0.012),
    "bin": Kind(_PURPLE, (0.078, 0.078, 0.13), "hollow", wall=0.006),
    "lane": Kind(_ICE, (0.14, 0.7, 0.004), "slippery"),
    "target": Kind(_GREEN, (0.14, 0.07, 0.0004), "paint"),
    "puck": Kind(_RED, (0.04, 0.04, 0.02), "loose"),
    "bar": Kind(_YELLOW, (0.16, 0.024, 0.024), "loose"),
    "post": Kind(_PURPLE, (0.016, 0.016, 0.05), "fixed"),
}
_NO_CONTACT = {"contype": 0, "conaffinity": 0}


def body_of(prop: Prop) -> str:
    """Its origin is its middle."""
    kind = KINDS[prop.name]
    position = (prop.x, prop.y, prop.above + kind.size[2] / 2)
    rotation = (math.cos(prop.yaw / 2), 0, 0, math.sin(prop.yaw / 2))
    return element("body", *_parts(prop, kind), name=prop.name, pos=position, quat=rotation)


def _parts(prop: Prop, kind: Kind) -> list[str]:
    x, y, z = half = tuple(side / 2 for side in kind.size)
    match kind.form:
        case "loose":
            inertia = tuple(prop.mass * (a**2 + b**2) / 3 for a, b in ((y, z), (x, z), (x, y)))
            return [
                element("freejoint"),
                element("inertial", pos=(prop.offset, 0, 0), mass=prop.mass, diaginertia=inertia),
                geom("box", half, kind.rgb, friction=prop.friction),
            ]
        case "hollow":
            inner_x, inner_y = x - kind.wall, y - kind.wall
            return [
                block((-x, -y, -z), (-inner_x, y, z), kind.rgb),
                block((inner_x, -y, -z), (x, y, z), kind.rgb),
                block((-inner_x, -y, -z), (inner_x, -inner_y, z), kind.rgb),
                block((-inner_x, inner_y, -z), (inner_x, y, z), kind.rgb),
            ]
        case "slippery":  # a contact has the greater friction of its two sides
            return [geom("box", half, kind.rgb, friction=0.001)]
        case "paint":
            return [geom("box", half, kind.rgb, **_NO_CONTACT)]
        case "ghost":
            return [geom("sphere", (x,), kind.rgb, **_NO_CONTACT)]
    return [geom("box", half, kind.rgb)]
