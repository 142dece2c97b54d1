"""The recipe keys of `kind: views`, and the published scoring that they configure."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from worldloom.core.environment import FormatRewards, Generator
from worldloom.core.settings import Positive, Settings, refusal
from worldloom.generators.houses.sampling import HouseSource
from worldloom.generators.views.camera import ImageSettings
from worldloom.generators.views.labels import Labels
from worldloom.generators.views.motion import Pose, Rig
from worldloom.generators.views.start import Start
from worldloom.render.camera import pose_error
from worldloom.render.mesh_files import Units, Up

_SLACK = 1e-9


class Tolerance(Settings):
    """How near the target a pose must be. Tasks of one action get half the tolerance."""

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


class ViewSource(HouseSource):
    """Where scenes come from: give `procedural` or `path`."""

    up: Up | None = None
    """The files' up axis. By default y for glTF and z for the rest."""
    units: Units | None = None
    """The files' unit of length. By default metres."""
    allow_missing_materials: bool = False
    """Show surfaces whose material or texture is missing or unreadable in a plain colour."""
    labels: Labels | None = None
    """The categories of a mesh's objects: a YAML or JSON file that maps their names or globs to
    categories, that mapping itself, or `names` to take the names as they are."""

    @model_validator(mode="after")
    def _labels_need_files(self) -> Self:
        if self.labels is not None and self.path is None:
            raise refusal("generated houses know their objects; labels are for `path`", "labels")
        return self


class AnswerRewards(FormatRewards):
    """Rewards for the format of replies."""

    answer: float = 0.1
    """The reward for an answer, right or wrong, if no turn was malformed."""


class ViewSettings(Generator):
    """The recipe keys of `views`, as its scenes read them."""

    scenes: ViewSource = ViewSource(procedural=10)
    image: ImageSettings = ImageSettings()
    ending: Literal["submit", "arrive"] = "submit"
    """Whether the agent answers with a pose, or succeeds on coming within the tolerance."""
    length: Literal["short", "long", "mixed"] = "mixed"
    """Short instances have a view distance below 3; mixed is half of each."""
    start: Start = Start()
    step: Annotated[float, Field(ge=0.01, le=10)] = 0.5
    """Metres in one move."""
    turn: Annotated[float, Field(ge=1, le=90)] = 30.0
    """Degrees in one turn."""
    snap: bool = True
    """Round each angle to a multiple of `turn`."""
    roll: bool = True
    """Offer rotate_cw and rotate_ccw."""
    tolerance: Tolerance = Tolerance()
    shaping: float = 0.0
    """The weight of a smooth reward for a near miss."""
    format_rewards: AnswerRewards = AnswerRewards()

    @model_validator(mode="after")
    def _has_a_grid(self) -> Self:
        if self.snap and self.turn not in (10, 15, 18, 22.5, 30, 45, 90):
            raise refusal("with snapping, the turn must be 10, 15, 18, 22.5, 30, 45 or 90", "turn")
        if not self.start.tilts(self.rig):
            problem = f"with snapping, it must include a multiple of the turn, {self.turn:g}"
            raise refusal(problem, "start", "tilt")
        return self

    @property
    def rig(self) -> Rig:
        return Rig(self.step, self.turn, self.snap, self.roll)
