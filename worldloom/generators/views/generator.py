"""The generator of `kind: views`, which makes its scenes."""

import random
from collections.abc import Iterable, Sequence
from typing import ClassVar

from worldloom.core.environment import SceneDraft
from worldloom.core.scene_files import SceneFiles
from worldloom.core.settings import Json
from worldloom.generators.houses import House
from worldloom.generators.houses.sampling import house_draft
from worldloom.generators.views.environment import ViewEnvironment
from worldloom.generators.views.inputs import find_scenes, read_scene, room_of, scene_name
from worldloom.generators.views.poses import checked_pose
from worldloom.generators.views.scene import ViewScene
from worldloom.generators.views.settings import ViewSettings, length_of
from worldloom.generators.views.viewsuite import read_task


class Views(ViewSettings):
    """Interactive view planning: steer a camera to find where an image was taken."""

    scene_class = ViewScene
    environment_class = ViewEnvironment
    scenes_per_block: ClassVar[int] = 8
    turns_per_task: ClassVar[int] = 2_000

    @property
    def difficulties(self) -> Sequence[str]:
        return ("short", "long") if self.length == "mixed" or self.instances else (self.length,)

    def difficulty_of(self, instance: Json) -> str:
        return instance.get("length") or length_of(instance["start"], instance["target"])

    def solution_length(self, instance: Json) -> int | None:
        return len(instance.get("solution") or ()) or None

    def draw_scene(self, rng: random.Random) -> SceneDraft:
        return self.scenes.draw(rng)

    def read_instance(self, line: Json) -> tuple[str, Json]:
        return read_task(line, self.rig, self.tolerance)

    def adopt_scene(self, name: str, spec: Json) -> SceneDraft:
        if "house" in spec:
            return house_draft(House.model_validate(spec["house"]))
        if unknown := sorted(set(spec) - {"overhead"}):
            raise ValueError(
                f"a scene's spec may have `house` or `overhead`, but not `{unknown[0]}`"
            )
        overhead = spec.get("overhead") and checked_pose(spec["overhead"])
        return SceneDraft({"overhead": overhead or None}, split_key=room_of(name) or name)

    def find_inputs(self, matches: Sequence[str]) -> list[str]:
        return find_scenes(matches)

    def name_input(self, relative: str) -> str:
        return scene_name(relative)

    def read_scenes(self, files: SceneFiles) -> Iterable[SceneDraft]:
        return [read_scene(files, self.scenes)]
