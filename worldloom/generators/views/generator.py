"""The recipe keys of `kind: views`."""

import random
from collections.abc import Iterable, Sequence
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from worldloom.core.environment import FormatRewards, Generator, SceneDraft, SceneFiles
from worldloom.core.settings import Json, refusal
from worldloom.generators.houses import House
from worldloom.generators.houses.source import HouseSource, house_draft
from worldloom.generators.views.camera import ImageSettings
from worldloom.generators.views.inputs import find_scenes, read_scene, room_of, scene_name
from worldloom.generators.views.motion import Rig
from worldloom.generators.views.poses import checked_pose
from worldloom.generators.views.scene import ViewScene
from worldloom.generators.views.scoring import Tolerance, length_of
from worldloom.generators.views.viewsuite import read_task
from worldloom.render.mesh_files import Units, Up


class ViewSource(HouseSource):
    """Where scenes come from: give `procedural` or `path`."""

    up: Up | None = None
    """The files' up axis. By default y for glTF and z for the rest."""
    units: Units | None = None
    """The files' unit of length. By default metres."""
    allow_missing_materials: bool = False
    """Show surfaces whose material or texture is missing or unreadable in a plain colour."""


class AnswerRewards(FormatRewards):
    """Rewards for the form of replies."""

    answer: float = 0.1
    """Paid with an answer, right or wrong, if no turn was malformed."""


class Views(Generator):
    """Interactive view planning: steer a camera to find where a picture was taken."""

    scene_class = ViewScene
    scenes_per_block: ClassVar[int] = 8
    turns_per_task: ClassVar[int] = 2_000

    scenes: ViewSource = ViewSource(procedural=10)
    image: ImageSettings = ImageSettings()
    ending: Literal["submit", "arrive"] = "submit"
    """Whether the agent answers with a pose, or succeeds on coming within the tolerance."""
    length: Literal["short", "long", "mixed"] = "mixed"
    """Short instances have a view distance below 3; mixed is half of each."""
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
            raise refusal("with snapping it must be 10, 15, 18, 22.5, 30, 45 or 90", "turn")
        return self

    @property
    def difficulties(self) -> Sequence[str]:
        return ("short", "long") if self.length == "mixed" or self.instances else (self.length,)

    def difficulty_of(self, instance: Json) -> str:
        return instance.get("length") or length_of(instance["start"], instance["target"])

    def draw_scene(self, rng: random.Random) -> SceneDraft:
        return self.scenes.draw(rng)

    def read_instance(self, line: Json) -> tuple[str, Json]:
        return read_task(line, Rig(self.step, self.turn, self.snap, self.roll), self.tolerance)

    def adopt_scene(self, name: str, spec: Json) -> SceneDraft:
        if "house" in spec:
            return house_draft(House.model_validate(spec["house"]))
        if unknown := sorted(set(spec) - {"overhead"}):
            raise ValueError(f"it may have `house` or `overhead`, but not `{unknown[0]}`")
        overhead = spec.get("overhead") and checked_pose(spec["overhead"])
        return SceneDraft({"overhead": overhead or None}, split_key=room_of(name) or name)

    def find_inputs(self, matches: Sequence[str]) -> list[str]:
        return find_scenes(matches)

    def name_input(self, relative: str) -> str:
        return scene_name(relative)

    def read_scenes(self, files: SceneFiles) -> Iterable[SceneDraft]:
        source = self.scenes
        return [read_scene(files, source.up, source.units, source.allow_missing_materials)]
