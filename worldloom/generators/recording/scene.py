"""One recording: its photographs are the states, in the order of capture."""

import functools
import itertools
import json
import random
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from PIL import Image

from worldloom.core.abilities import Dynamics, HasPoses
from worldloom.core.errors import AbsentSceneError
from worldloom.core.geometry import ViewGeometry
from worldloom.core.observations import IMAGE, Drawing, Observation, Picture
from worldloom.core.scene_files import SceneFiles
from worldloom.core.settings import Json
from worldloom.core.viewpoints import ViewPairs, Walks
from worldloom.generators.recording.settings import RecordingSettings
from worldloom.generators.views.poses import named_pose
from worldloom.render.camera import Intrinsics, pose_matrix
from worldloom.render.images import encode_image
from worldloom.render.mesh_files.sidecars import decode_image, rgb_pixels
from worldloom.render.scans.conventions import Convention
from worldloom.render.scans.recording import decode_depth, resampled

STEPS = {"next_photo": 1, "previous_photo": -1}
_STRETCH = 4  # photographs from an instance's start to its target


class RecordingScene(Dynamics, HasPoses, ViewPairs, Walks):
    settings: RecordingSettings
    actions = tuple(STEPS)
    task = "Reach the target photograph."
    rules = (
        "You see one photograph of a recording at a time. next_photo and previous_photo step "
        "through them in the order in which they were taken."
    )

    def __init__(
        self, settings: RecordingSettings, id: str, spec: Json, files: SceneFiles | None
    ) -> None:
        super().__init__(settings, id, spec, files)
        self._photos = spec["photos"]
        self.states = [json.dumps({"pose": p["pose"], "photo": p["photo"]}) for p in self._photos]
        self._positions = {state: position for position, state in enumerate(self.states)}

    @property
    def instances_wanted(self) -> int:
        return min(self.settings.instances_per_scene, -(-(len(self.states) - 1) // _STRETCH))

    def draw_instances(self, rng: random.Random, count: int) -> Iterator[Json]:
        ends = np.linspace(0, len(self.states) - 1, count + 1).round().astype(int).tolist()
        for stretch in itertools.pairwise(ends):
            start, target = rng.sample(stretch, 2)
            yield {"start": start, "target": target}

    def position(self, state: str) -> int:
        return self._positions[state]

    def outcomes(self, state: str, action: str) -> Sequence[tuple[str, float]]:
        position = min(max(self.position(state) + STEPS[action], 0), len(self.states) - 1)
        return [(self.states[position], 1.0)]

    def walk(self, state: str, turns: int, rng: random.Random) -> Sequence[Sequence[str]]:
        return [[rng.choice(self.actions)]] * turns

    def pairs_near(self, state: str, rng: random.Random) -> tuple[str, list[str]]:
        others = [self.states[other] for other in self._photos[self.position(state)]["neighbours"]]
        return state, rng.sample(others, len(others))

    def show(self, state: str) -> Observation:
        return Observation(IMAGE, (Picture(state, functools.partial(self._encode, state)),))

    def poses(self, state: str) -> Mapping[str, float]:
        return named_pose(state)

    def geometry(self, state: str, width: int | None = None) -> ViewGeometry:
        photo = self._photos[self.position(state)]
        intrinsics = self._intrinsics(photo, width)
        return ViewGeometry(
            pose_matrix(photo["pose"]),
            intrinsics.matrix,
            *intrinsics[:2],
            depth=self._depth(photo["depth"], intrinsics) if "depth" in photo else None,
            is_photograph=True,
            is_metric=self.spec["is_metric"],
            estimated_depth=photo.get("estimated_depth"),
        )

    def _intrinsics(self, photo: Json, width: int | None = None) -> Intrinsics:
        """Of the stored frame, or of the same view resized to `width`."""
        full = Intrinsics(*photo["intrinsics"])
        scale = width / full.width if width else min(1, self.settings.image.size / max(full[:2]))
        return full.resized(*(max(1, round(scale * side)) for side in full[:2]))

    def _encode(self, state: str) -> Drawing:
        photo, settings = self._photos[self.position(state)], self.settings.image
        image = decode_image(self.id, f"frame {photo['photo']}", self._read(photo["photo"]))
        size = self._intrinsics(photo)[:2]
        pixels = Image.fromarray(rgb_pixels(image)).resize(size, Image.Resampling.LANCZOS, None, 2)
        return Drawing(encode_image(np.asarray(pixels), settings.format, settings.quality))

    def _depth(self, path: str, intrinsics: Intrinsics) -> np.ndarray:
        stored = self.spec["depth"]
        camera, values = np.array(stored["camera"]), decode_depth(self.id, path, self._read(path))
        planar = Convention(along_rays=stored["along_rays"]).planar_depth(values, camera)
        own = intrinsics._replace(cx=intrinsics.cx - 0.5, cy=intrinsics.cy - 0.5).matrix
        # The border makes what lies beyond the depth camera's view unmeasured.
        padded = np.pad(planar, 1), camera + np.outer([1, 1, 0], [0, 0, 1])
        return (resampled(*padded, own, intrinsics[1::-1]) / stored["scale"]).astype(np.float32)

    def _read(self, path: str) -> bytes:
        if self.files is None:
            raise AbsentSceneError(f"the run holds frames of {self.id}, but not its photographs")
        return self.files.read(self.spec["root"] + path)
