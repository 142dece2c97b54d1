"""Three ways to find a thing. Each gives its middle's x and y, its top's height, and its yaw."""

from collections.abc import Callable

import numpy as np

from worldloom.generators.robot_code.sandbox.guest import Robot

Place = tuple[float, float, float, float]
Finder = Callable[[Robot, str], Place]


def points_of(robot: Robot, camera: str, name: str) -> np.ndarray:
    """The points that have a thing's hue, however they are lit."""
    red, green, blue, yellow, purple = (9, 2, 2), (2, 7, 3), (2, 5, 10), (12, 11, 2), (15, 7, 21)
    hues = {"red cube": red, "marker": red, "puck": red, "green cube": green, "target": green}
    hue = (hues | {"blue cube": blue, "block": yellow, "bar": yellow}).get(name, purple)
    seen = robot.camera(camera)
    rgb = seen["rgb"].astype(float)
    is_alike = rgb @ hue > 0.995 * np.linalg.norm(rgb, axis=-1) * np.linalg.norm(hue)
    return seen["points"][is_alike]


def look(robot: Robot, name: str) -> Place:
    """Fit the smallest rectangle around a thing's top, as seen from above."""
    points = points_of(robot, "top", name)
    top = points[:, 2].max()
    face = points[points[:, 2] > top - 0.002, :2]
    yaws = np.radians(np.arange(-45, 45, 0.5))
    axes = np.array([[[np.cos(yaw), -np.sin(yaw)], [np.sin(yaw), np.cos(yaw)]] for yaw in yaws])
    turned = face @ axes
    best = np.ptp(turned, axis=1).prod(axis=1).argmin()
    low, high = turned[best].min(axis=0), turned[best].max(axis=0)
    (x, y), (length, width) = axes[best] @ (low + high) / 2, high - low
    return x, y, top, yaws[best] + np.pi / 2 * (width > 1.3 * length)


def glance(robot: Robot, name: str) -> Place:
    """Judge a place to the nearest 0.02 from the front, and take the thing to be straight."""
    points = points_of(robot, "front", name)
    x, y, _ = 0.02 * np.round(points.mean(axis=0) / 0.02)
    return x, y, points[:, 2].max(), 0.0


def ask(robot: Robot, name: str) -> Place:
    thing = robot.state()[name]
    x, y, z = thing["position"]
    return x, y, z + thing["size"][2] / 2, thing["yaw"]
