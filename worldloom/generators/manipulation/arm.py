"""A five-jointed arm with two fingers: its model, and the joint angles that reach a point.

The *tip* is the point between the fingers. The hand always points down. Lengths are in metres.
"""

import math

from worldloom.generators.manipulation.mjcf import Vector, block, element, geom

JOINTS = ("waist", "shoulder", "elbow", "wrist", "roll")
FINGERS = ("left finger", "right finger")
WIDEST = 0.042  # from the tip to each finger
FINGER_THICKNESS = 0.008
SQUEEZE = -0.004  # where closing fingers aim; aiming alike is what centres an object

_BASE_X = -0.48
_SHOULDER_HEIGHT, _UPPER_ARM, _FOREARM, _HAND = 0.26, 0.42, 0.42, 0.19
_WHITE, _ORANGE, _DARK = (235, 236, 240), (240, 130, 30), (62, 66, 76)
# The arm touches the table and what is on it, but not itself.
_SOLID = {"contype": 1, "conaffinity": 0}


def joint_angles(tip: Vector, yaw: float = 0.0) -> tuple[float, ...]:
    """The elbow-up pose. With a yaw of 0 the fingers close along y."""
    x, y, z = tip[0] - _BASE_X, tip[1], tip[2] + _HAND - _SHOULDER_HEIGHT
    waist, out = math.atan2(y, x), math.hypot(x, y)
    cosine = (out**2 + z**2 - _UPPER_ARM**2 - _FOREARM**2) / (2 * _UPPER_ARM * _FOREARM)
    elbow = math.acos(max(-1.0, min(1.0, cosine)))  # beyond its reach, the arm points the way
    lift = math.atan2(_FOREARM * math.sin(elbow), _UPPER_ARM + _FOREARM * math.cos(elbow))
    shoulder = -math.atan2(z, out) - lift
    return waist, shoulder, elbow, -shoulder - elbow, yaw - waist


def arm_body() -> str:
    hand = _link(
        "roll",
        (0, 0, -0.07),
        (0, 0, 1),
        geom("cylinder", (0.024, 0.012), _ORANGE, pos=(0, 0, -0.01), **_SOLID),
        block((-0.016, -0.052, -0.05), (0.016, 0.052, -0.022), _DARK, **_SOLID),
        element("site", name="tip", pos=(0, 0, 0.07 - _HAND)),
        *(_finger(name, side) for name, side in zip(FINGERS, (1, -1), strict=True)),
    )
    stem = geom("cylinder", (0.022, 0.035), _WHITE, pos=(0, 0, -0.035), **_SOLID)
    wrist = _link("wrist", (_FOREARM, 0, 0), (0, 1, 0), _hinge_cover(0.03), stem, hand)
    forearm = _link(
        "elbow", (_UPPER_ARM, 0, 0), (0, 1, 0), _hinge_cover(0.04), _tube(_FOREARM, 0.023), wrist
    )
    upper_arm = _link(
        "shoulder", (0, 0, 0), (0, 1, 0), _hinge_cover(0.052), _tube(_UPPER_ARM, 0.03), forearm
    )
    column = geom("cylinder", (0.045, 0.11), _WHITE, pos=(0, 0, -0.11), **_SOLID)
    waist = _link("waist", (0, 0, _SHOULDER_HEIGHT), (0, 0, 1), column, upper_arm)
    foot = geom("cylinder", (0.075, 0.02), _DARK, pos=(0, 0, 0.02), **_SOLID)
    return element("body", foot, waist, pos=(_BASE_X, 0, 0))


def arm_actuators() -> list[str]:
    """Position servos, for the joints and then the fingers. Equal lags keep a line straight."""
    joints = [
        element("position", joint=name, kp=20_000, kv=400, forcerange=(-400, 400))
        for name in JOINTS
    ]
    return joints + [element("position", joint=name, kp=400, kv=20) for name in FINGERS]


def _link(joint: str, position: Vector, axis: Vector, *parts: str) -> str:
    # The inertia of a geared motor. With much less, a servo is too stiff for the time step, and
    # throws what the hand holds.
    hinge = element("joint", name=joint, axis=axis, armature=3)
    return element("body", hinge, *parts, pos=position, gravcomp=1)


def _tube(length: float, radius: float) -> str:
    ends = (0, 0, 0, length, 0, 0)
    return geom("cylinder", (radius,), _WHITE, fromto=ends, density=500, **_SOLID)


def _hinge_cover(radius: float) -> str:
    ends = (0, -1.1 * radius, 0, 0, 1.1 * radius, 0)
    return geom("cylinder", (radius,), _ORANGE, fromto=ends, density=500, **_SOLID)


def _finger(name: str, side: int) -> str:
    slide = element("joint", name=name, type="slide", axis=(0, side, 0), armature=0.25)
    inner, outer = sorted((0, side * FINGER_THICKNESS))
    pad = block((-0.009, inner, -0.008), (0.009, outer, 0.07), _DARK, friction=0.8, **_SOLID)
    return element("body", slide, pad, name=name, pos=(0, 0, 0.07 - _HAND), gravcomp=1)
