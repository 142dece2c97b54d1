"""The recipe keys of `kind: views`."""

import json
import random
from collections.abc import Iterable, Sequence
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from worldloom.core.environment import FormatRewards, Generator, SceneDraft, SceneFiles, SceneSource
from worldloom.core.seeds import stable_id
from worldloom.core.settings import Json, Settings, refusal
from worldloom.generators.houses import House, draw_house
from worldloom.generators.views.camera import ImageSettings
from worldloom.generators.views.inputs import find_scenes, read_scene, room_of, scene_name
from worldloom.generators.views.poses import checked_pose
from worldloom.generators.views.scene import ViewScene
from worldloom.generators.views.scoring import Tolerance
from worldloom.render.mesh_files import Units, Up

_RoomCount = Annotated[int, Field(ge=1, le=4)]


class Rooms(Settings):
    min: _RoomCount = 1
    max: _RoomCount = 4

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min > self.max:
            raise refusal(f"is below min ({self.min})", "max")
        return self


class ViewSource(SceneSource):
    """Where scenes come from: give `procedural` or `path`."""

    rooms: Rooms = Rooms()
    """The rooms in a procedural house."""
    up: Up | None = None
    """The files' up axis. By default y for glTF and z for the rest."""
    units: Units | None = None
    """The files' unit of length. By default metres."""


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

    def draw_scene(self, rng: random.Random) -> SceneDraft:
        rooms = self.scenes.rooms
        house = draw_house(rng, (rooms.min, rooms.max)).model_dump(mode="json")
        return SceneDraft({"house": house}, split_key=stable_id(json.dumps(house)))

    def adopt_scene(self, name: str, spec: Json) -> SceneDraft:
        if "house" in spec:
            house = House.model_validate(spec["house"]).model_dump(mode="json")
            return SceneDraft({"house": house}, split_key=stable_id(json.dumps(house)))
        if unknown := sorted(set(spec) - {"overhead"}):
            raise ValueError(f"it may have `house` or `overhead`, but not `{unknown[0]}`")
        overhead = spec.get("overhead") and checked_pose(spec["overhead"])
        return SceneDraft({"overhead": overhead or None}, split_key=room_of(name) or name)

    def find_inputs(self, matches: Sequence[str]) -> list[str]:
        return find_scenes(matches)

    def name_input(self, relative: str) -> str:
        return scene_name(relative)

    def read_scenes(self, files: SceneFiles) -> Iterable[SceneDraft]:
        return [read_scene(files, self.scenes.up, self.scenes.units)]
