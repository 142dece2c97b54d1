"""Movements that the solutions share."""

import numpy as np

from worldloom.generators.robot_code.sandbox.guest import Robot
from worldloom.generators.robot_code.solutions.perception import Place


def withdraw(robot: Robot) -> None:
    """Go where the hand hides nothing from the cameras."""
    x, y, _ = robot.release()["tip"]
    robot.move(x, y, 0.22)
    robot.move(-0.25, -0.17, 0.25, yaw=0)


def pick(robot: Robot, place: Place, depth: float) -> None:
    """Grip a thing `depth` below its top, and lift it."""
    x, y, top, yaw = place
    robot.move(x, y, 0.22, yaw)
    robot.move(x, y, top - depth)
    robot.grip()
    robot.move(x, y, 0.22)


def put(robot: Robot, x: float, y: float, z: float, yaw: float) -> None:
    robot.move(x, y, 0.22, yaw, speed=0.25)
    robot.move(x, y, z + 0.03)
    robot.move(x, y, z, speed=0.1)
    robot.release()
    robot.move(x, y, 0.22)


def strike(robot: Robot, puck: Place, length: float, speed: float) -> None:
    """Push the puck along y with closed fingers, starting from rest against it."""
    x, y, _, _ = puck
    robot.grip()
    robot.move(x, y - 0.04, 0.1, yaw=0)
    robot.move(x, y - 0.04, 0.014)
    robot.move(x, y - 0.024, 0.014, speed=0.02)
    robot.move(x, y - 0.024 + length, 0.014, speed=speed)
    robot.wait(5)
    robot.move(x, y - 0.034 + length, 0.1)
    withdraw(robot)


def glide(length: float, speed: float, friction: float) -> float:
    """How far `strike` sends the puck: it leaves the hand when it would coast the furthest."""
    share = np.linspace(0, 1, 200)
    way, velocity = length * share**2 * (3 - 2 * share), 4 * speed * share * (1 - share)
    return np.max(way + velocity**2 / (2 * 9.81 * friction))


def friction_for(length: float, speed: float, distance: float) -> float:
    frictions = np.linspace(0.005, 0.1, 400)
    return min(frictions, key=lambda friction: abs(glide(length, speed, friction) - distance))


def speed_for(length: float, friction: float, distance: float) -> float:
    speeds = np.linspace(0.1, 0.75, 400)
    return min(speeds, key=lambda speed: abs(glide(length, speed, friction) - distance))


def perch(robot: Robot, post: Place, offset: float) -> None:
    """Put down the bar, so that the post is `offset` along it from the tip."""
    x, y, top, yaw = post
    put(robot, x - offset * np.cos(yaw), y - offset * np.sin(yaw), top + 0.013, yaw)
