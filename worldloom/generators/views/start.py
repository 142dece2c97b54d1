"""How a camera is held at the start of a task or a question, and further along a path."""

import math
import random
from typing import Annotated

from pydantic import Field

from worldloom.core.abilities import ORDINARY
from worldloom.core.ranges import Interval, Range
from worldloom.core.settings import Positive, Settings
from worldloom.generators.views.motion import Pose, Rig, axes
from worldloom.generators.views.sites import Site
from worldloom.render.camera import rotation_angles, rotation_matrix

# How far a start may miss its ranges. Snapping a rolled camera changes its angles a little.
_SLACK_METRES, _SLACK_DEGREES = 0.001, 5
# How far a path may stray from them. Without snapping, a turn at a tilt of 30° rolls by 16°.
_STRAY_METRES, _STRAY_TILT, _STRAY_ROLL = 0.4, 45, 17


class Height(Interval):
    """In metres above the floor."""

    min: Positive = 1.0
    max: Positive = 1.7


class Tilt(Range):
    """In degrees above level. With snapping, only multiples of `turn` occur."""

    min: Annotated[int, Field(ge=-90, le=90)] = -30
    max: Annotated[int, Field(ge=-90, le=90)] = 30


class Start(Settings):
    """How the camera is held in the first view of an instance or a sample."""

    height: Height = Height()
    tilt: Tilt = Tilt()
    roll: Annotated[float, Field(ge=0, le=180)] = 0.0
    """The most degrees of roll, to either side."""

    def tilts(self, rig: Rig) -> list[float]:
        """The tilts within the range that the camera can take up."""
        spacing = rig.turn if rig.snap else 1
        lowest, highest = math.ceil(self.tilt.min / spacing), math.floor(self.tilt.max / spacing)
        return [count * spacing for count in range(lowest, highest + 1)]

    def sample(self, site: Site, rig: Rig, tilt: float, rng: random.Random) -> Pose:
        """A pose anywhere above the floor, which may be inside furniture."""
        sizes = [(x1 - x0) * (y1 - y0) + 1e-9 for x0, y0, x1, y1 in site.areas]
        x0, y0, x1, y1 = rng.choices(site.areas, sizes)[0]
        z = site.floor + rng.uniform(self.height.min, self.height.max)
        position = [round(part, 3) for part in (rng.uniform(x0, x1), rng.uniform(y0, y1), z)]
        upright = rotation_matrix(tilt - 90, 0, rng.randrange(-179, 181))
        rolled = upright @ rotation_matrix(0, 0, rng.uniform(-self.roll, self.roll))
        return rig.load([*position, *rotation_angles(rolled)])

    def appeal(self, site: Site, rig: Rig, pose: Pose) -> float:
        """1 for a start, ORDINARY for a view along a path, and half that for each oddity."""
        right, down, forward = axes(pose[3:])
        tilt = math.degrees(math.asin(forward[2]))
        # How far each value lies outside its range. The floor of imported logs is unknown.
        off_height = self.height.distance(pose[2] - site.floor) if site.areas else 0.0
        off_tilt = self.tilt.distance(tilt)
        off_roll = math.degrees(math.atan2(abs(right[2]), 0.0 - down[2])) - self.roll
        oddities = sum(
            (
                off_height > _STRAY_METRES + _SLACK_METRES,
                off_tilt > _SLACK_DEGREES and abs(tilt) > _STRAY_TILT + 0.1,
                off_roll > (_SLACK_DEGREES if rig.snap else _STRAY_ROLL),
                not site.has_room(*pose[:3]),
            )
        )
        fits = off_height <= _SLACK_METRES and max(off_tilt, off_roll) <= _SLACK_DEGREES
        return 1.0 if fits and not oddities else ORDINARY * 0.5**oddities
