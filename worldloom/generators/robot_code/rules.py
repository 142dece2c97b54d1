"""What the agent is told of the robot. Only the lines about the switches depend on them."""

from typing import TYPE_CHECKING

from worldloom.generators.manipulation.arm import FINGER_THICKNESS, WIDEST
from worldloom.generators.manipulation.simulation import ACCELERATION
from worldloom.generators.robot_code.service import (
    HOME,
    LONGEST_WAIT,
    SENSOR_PIXELS,
    SNAPSHOTS_KEPT,
    SPEEDS,
)
from worldloom.generators.robot_code.tasks import Workspace

if TYPE_CHECKING:
    from worldloom.generators.robot_code.generator import RobotCode

_STATE = (
    "- robot.state() gives, for each thing by name, the true position of its middle, and its yaw, "
    "quaternion (w, x, y, z), velocity and size."
)
_RESET = (
    "- robot.reset() puts everything back as it was at the start, and returns how many resets are "
    "left. You have {resets}."
)
_SNAPSHOTS = (
    "- robot.save() returns a number, and robot.restore(number) puts everything back as it was "
    f"then, also in a later turn. The last {SNAPSHOTS_KEPT} are kept."
)


def rules_for(settings: "RobotCode", workspace: Workspace) -> str:
    limits, ranges = settings.limits, zip("xyz", workspace, strict=True)
    reach = ", ".join(f"{axis} from {low:g} to {high:g}" for axis, (low, high) in ranges)
    lines = [
        "You control a robot arm at a table by writing Python. An action is one program, which has "
        "the object `robot` and may import numpy and the standard library. It starts afresh, with "
        "no variables or files from earlier turns. Afterwards you see what it printed, and both "
        "cameras.",
        "Units are metres, radians, newtons and seconds. From the centre of the table, x points "
        "to the front camera, y to the right in both pictures, and z up. The lines on the table "
        "are 0.1 apart. The hand points down, and its tip is the point between its two fingers. "
        f"They open to {2 * WIDEST:g}, are {FINGER_THICKNESS:g} thick, end 0.008 below the tip, "
        f"and close along y at a yaw of 0. The tip starts at {HOME}, out of the cameras' way.",
        "- robot.move(x, y, z, yaw=None, speed=0.6) moves the tip in a straight line, and turns "
        "the hand to the yaw if one is given. It starts and stops smoothly, and is fastest "
        f"halfway: at `speed` ({SPEEDS[0]:g} to {SPEEDS[1]:g}), unless that would take more than "
        f"{ACCELERATION:g} m/s². It stops early if it is blocked. Points are clipped to {reach}.",
        "- robot.grip() closes the fingers, and robot.release() opens them. What they hold may "
        "creep by a millimetre or two in a fast move.",
        f"- robot.wait(seconds) lets up to {LONGEST_WAIT:g} s pass. Only calls take time.",
        "- robot.sense() gives a dict of tip, yaw, opening, and the force and torque (about the "
        "tip) that things exert on the arm. The calls above return it too, and move adds blocked "
        "and clipped.",
        "- robot.camera(name), for 'top' or 'front', gives a dict of arrays: rgb, depth and points "
        f"(each pixel's x, y and z), all {SENSOR_PIXELS} by {SENSOR_PIXELS}, and the matrices "
        "intrinsics and pose (camera to world).",
        *[_STATE] * settings.state,
        *[_RESET.format(resets=settings.resets)] * bool(settings.resets),
        *[_SNAPSHOTS] * settings.snapshots,
        "- robot.finish() ends the program and the episode.",
        "A refused call raises RobotError. A program may take "
        f"{limits.cpu_seconds} s of processor time, {limits.calls} calls and "
        f"{limits.simulated_seconds:g} simulated seconds. After it, things get a few seconds to "
        "come to rest.",
        "Only the final state is graded, when you finish or run out of turns, and you are not told "
        "the result. Everything must then be at rest, and the arm must touch nothing on the table.",
    ]
    return "\n".join(lines)
