"""The generator of `kind: recording`, which makes its scenes."""

import random
from collections.abc import Iterable, Sequence
from typing import ClassVar

from worldloom.core.environment import SceneDraft
from worldloom.core.errors import InputError
from worldloom.core.scene_files import SceneFiles
from worldloom.generators.recording.environment import RecordingEnvironment
from worldloom.generators.recording.reading import find_recordings, read_recording
from worldloom.generators.recording.scene import RecordingScene
from worldloom.generators.recording.settings import RecordingSettings


class Recordings(RecordingSettings):
    """Posed photographs as a view graph: ScanNet, TUM, 7-Scenes, transforms.json or COLMAP."""

    scene_class = RecordingScene
    environment_class = RecordingEnvironment
    scenes_per_block: ClassVar[int] = 8
    turns_per_task: ClassVar[int] = 2_000

    @property
    def has_foreseeable_actions(self) -> bool:
        return False

    def draw_scene(self, rng: random.Random) -> SceneDraft:
        raise InputError("photographs cannot be generated; give `scenes.path`")

    def find_inputs(self, matches: Sequence[str]) -> list[str]:
        return find_recordings(matches)

    def name_input(self, relative: str) -> str:
        return relative

    def read_scenes(self, files: SceneFiles) -> Iterable[SceneDraft]:
        return [read_recording(files, self.scenes.units)]
