"""Solutions that guess what is hidden, and try again for as long as they have resets."""

from worldloom.generators.robot_code.sandbox.guest import Robot
from worldloom.generators.robot_code.solutions.perception import Finder
from worldloom.generators.robot_code.solutions.skills import (
    friction_for,
    perch,
    pick,
    speed_for,
    strike,
    withdraw,
)


def slide(robot: Robot, find: Finder, resets: int) -> None:
    puck, goal, friction = find(robot, "puck"), find(robot, "target")[1], 0.04
    length = 0.024 - puck[1]
    for left in range(resets, -1, -1):
        speed = speed_for(length, friction, goal - puck[1])
        strike(robot, puck, length, speed)
        if not left or abs((end := find(robot, "puck")[1]) - goal) < 0.025:
            return
        friction = friction_for(length, speed, end - puck[1])
        robot.reset()


def balance(robot: Robot, find: Finder, resets: int) -> None:
    bar, post = find(robot, "bar"), find(robot, "post")
    for tried, offset in enumerate((0.032, -0.032, 0.02, -0.02, 0.044, -0.044)[: resets + 1]):
        if tried:
            robot.reset()
        pick(robot, bar, 0.012)
        perch(robot, post, offset)
        withdraw(robot)
        if abs(find(robot, "bar")[2] - post[2] - 0.024) < 0.002:
            return
