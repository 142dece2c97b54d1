"""The published scoring of view planning."""

import math
from typing import Literal

from worldloom.core.settings import Positive, Settings
from worldloom.generators.views.motion import Pose
from worldloom.render.camera import pose_error

_SLACK = 1e-9


class Tolerance(Settings):
    """How near the target counts as there. Tasks of one action get half of it."""

    metres: Positive = 0.5
    degrees: Positive = 30.0

    def for_solution(self, actions: int) -> "Tolerance":
        return self if actions >= 2 else Tolerance(metres=self.metres / 2, degrees=self.degrees / 2)

    def separation(self, first: Pose, second: Pose) -> float:
        """The larger of the two errors, in tolerances: 1 or less is a success."""
        metres, degrees = pose_error(first, second)
        return max((metres - _SLACK) / self.metres, (degrees - _SLACK) / self.degrees, 0.0)

    def closeness(self, first: Pose, second: Pose) -> float:
        """A smooth score from 0 to 1, for shaped rewards."""
        errors = pose_error(first, second)
        ratios = (errors[0] / self.metres, errors[1] / self.degrees)
        return math.prod(1 / (1 + math.exp(min(6 * (r - 1), 700))) for r in ratios if r > 1e-6)


def length_of(start: Pose, target: Pose) -> Literal["short", "long"]:
    """By view distance, in which 0.5 m and 30° each count as 1."""
    metres, degrees = pose_error(start, target)
    return "short" if math.hypot(metres / 0.5, degrees / 30) < 3 - _SLACK else "long"
