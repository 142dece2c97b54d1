"""MuJoCo, and the pieces that its model files are written from. Lengths here are in metres."""

from collections.abc import Iterable
from typing import Any

from worldloom.core.errors import import_extra

Rgb = tuple[int, int, int]
Vector = tuple[float, float, float]

TIMESTEP = 0.004  # seconds


def load_mujoco() -> Any:
    return import_extra("mujoco", "robots")


def element(tag: str, *children: str, **attributes: object) -> str:
    """XML in which a tuple is a list of numbers."""
    written = {
        name: " ".join(map(str, value)) if isinstance(value, tuple) else value
        for name, value in attributes.items()
    }
    listed = "".join(f' {name}="{value}"' for name, value in written.items())
    return f"<{tag}{listed}>{''.join(children)}</{tag}>"


def geom(shape: str, size: tuple[float, ...], rgb: Rgb, **attributes: object) -> str:
    rgba = (*(channel / 255 for channel in rgb), 1)
    return element("geom", type=shape, size=size, rgba=rgba, **attributes)


def block(low: Vector, high: Vector, rgb: Rgb, **attributes: object) -> str:
    """A box between two corners."""
    middle = tuple((a + b) / 2 for a, b in zip(low, high, strict=True))
    half = tuple((b - a) / 2 for a, b in zip(low, high, strict=True))
    return geom("box", half, rgb, pos=middle, **attributes)


def model_file(bodies: Iterable[str], actuators: Iterable[str]) -> str:
    """A world of these bodies on an endless table at z = 0, so that nothing can fall off."""
    table = element("geom", type="plane", size=(0, 0, 1))
    options = element(
        "option",
        element("flag", sleep="enable"),  # things at rest cost nothing until they are touched
        sleep_tolerance=0.001,
        timestep=TIMESTEP,
        integrator="implicitfast",
        cone="elliptic",  # with a high `impratio`, this keeps a held thing from creeping
        impratio=10,
    )
    return element(
        "mujoco",
        element("compiler", angle="radian"),
        options,
        element("default", element("geom", friction=(0.5, 0.005, 0.001), solref=(0.01, 1))),
        element("worldbody", table, *bodies),
        element("actuator", *actuators),
    )
