"""A solution for each task. With `look` for `find`, they work from the sensors alone."""

import numpy as np

from worldloom.generators.robot_code.sandbox.guest import Robot
from worldloom.generators.robot_code.solutions.perception import Finder
from worldloom.generators.robot_code.solutions.skills import (
    friction_for,
    perch,
    pick,
    put,
    speed_for,
    strike,
    withdraw,
)


def reach(robot: Robot, find: Finder) -> None:
    x, y, top, _ = find(robot, "marker")
    robot.move(x, y, top - 0.015)


def stack(robot: Robot, find: Finder) -> None:
    red, (x, y, top, yaw) = find(robot, "red cube"), find(robot, "green cube")
    pick(robot, red, 0.02)
    put(robot, x, y, top + 0.021, yaw)


def insert(robot: Robot, find: Finder) -> None:
    block, (x, y, _, yaw) = find(robot, "block"), find(robot, "socket")
    pick(robot, block, 0.02)
    put(robot, x, y, 0.031, yaw)


def heaviest(robot: Robot, find: Finder) -> None:
    cubes = [find(robot, f"{colour} cube") for colour in ("red", "green", "blue")]
    x, y, rim, yaw = find(robot, "bin")
    weights = []
    for cube in cubes:
        pick(robot, cube, 0.02)
        weights.append(-robot.wait(0.2)["force"][2])
        put(robot, cube[0], cube[1], 0.021, cube[3])
    pick(robot, cubes[np.argmax(weights)], 0.02)
    put(robot, x, y, rim + 0.012, yaw)


def slide(robot: Robot, find: Finder) -> None:
    x, goal, _, _ = find(robot, "target")

    def tee_up() -> tuple[float, float, float, float]:
        pick(robot, find(robot, "puck"), 0.009)
        put(robot, x, -0.25, 0.016, 0)
        withdraw(robot)
        return find(robot, "puck")

    # A gentle push tells the friction, and leaves the puck within reach.
    strike(robot, puck := tee_up(), 0.08, 0.25)
    friction = friction_for(0.08, 0.25, find(robot, "puck")[1] - puck[1])
    puck = tee_up()
    strike(robot, puck, 0.27, speed_for(0.27, friction, goal - puck[1]))


def balance(robot: Robot, find: Finder) -> None:
    bar, post = find(robot, "bar"), find(robot, "post")
    pick(robot, bar, 0.012)
    # The bar's weight twists the hand by as much as its centre of mass is off the tip.
    felt = robot.wait(0.3)
    lever = np.array([-felt["torque"][1], felt["torque"][0]]) / felt["force"][2]
    perch(robot, post, lever @ [np.cos(bar[3]), np.sin(bar[3])])
