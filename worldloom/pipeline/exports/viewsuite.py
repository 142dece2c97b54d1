"""ViewSuite's evaluation files: each instance as a task of all three layouts, with its images."""

import json
import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast
from urllib.parse import quote

from worldloom.core.errors import InputError
from worldloom.core.observations import IMAGE
from worldloom.core.seeds import seeded
from worldloom.core.settings import Json
from worldloom.generators.views.generator import Views
from worldloom.generators.views.instances import draw_rivals
from worldloom.generators.views.motion import Pose
from worldloom.generators.views.scene import ViewScene
from worldloom.generators.views.viewsuite import LETTERS as ACTION_LETTERS
from worldloom.pipeline.exports.export import Export
from worldloom.pipeline.stored.scenes import BlockScenes, restore_environment
from worldloom.render.camera import Intrinsics, pose_matrix
from worldloom.render.overhead import overhead_camera
from worldloom.supervision.sampling import LETTERS

P2V, V2P, IVP = "path_to_view", "view_to_path", "interactive_view_planning"
_SPLIT_NAMES = {"train": "train", "validation": "dev", "test": "test"}
_REPLY = "Reply in the form <action>answer(LETTER)</action>."


class _View(NamedTuple):
    path: str
    pose: Pose
    intrinsics: Intrinsics

    def detail(self) -> Json:
        _, _, fx, fy, cx, cy = self.intrinsics
        return {
            "path": self.path,
            "c2w_extrinsics": pose_matrix(self.pose).tolist(),
            "c2w_intrinsics": [[fx, 0.0, cx], [0.0, fy, cy], [0.0, 0.0, 1.0]],
        }

    def meta(self) -> Json:
        detail = self.detail()
        return {"pose_c2w": detail["c2w_extrinsics"], "intrinsics": detail["c2w_intrinsics"]}


def write_viewsuite(export: Export) -> None:
    generators = _generators(export)
    lines: dict[str, list[str]] = defaultdict(list)
    writers: dict[str, _SceneWriter] = {}
    export.progress.begin("export", sum(export.rows.values()), 0, "instances")
    numbers: Counter[str] = Counter()
    for shard in export.shards:
        block, generator = export.run.log.blocks[shard.block], generators[shard.environment]
        scenes = BlockScenes.of(export.run.log, block, generator).load()
        for row in export.read(shard):
            id = row["scene"]
            if id not in writers:  # only the last one is kept, since it holds a mesh
                scene = cast(ViewScene, scenes(id))
                writers = {id: _SceneWriter(export, scene, is_alone=len(generators) == 1)}
            rng = seeded(export.seed, "viewsuite", row["instance"])
            for task, line in writers[id].write(json.loads(row["spec"]), numbers[id], rng):
                lines[f"{task}_{_SPLIT_NAMES[shard.split]}.jsonl"].append(json.dumps(line))
            numbers[id] += 1
            export.progress.advance(1)
    for name, written in sorted(lines.items()):
        export.destination.put(name, "\n".join([*written, ""]).encode())


def _generators(export: Export) -> dict[str, Views]:
    """Those selected, set to draw PNG files as the layout has them."""
    stored, generators = export.run.log.environments(), {}
    for name in sorted({shard.environment for shard in export.shards}):
        if stored[name].get("kind") != "views":
            raise InputError(
                f"'{name}' is not of the kind `views`, so it has no ViewSuite tasks; "
                "choose others with --environment"
            )
        settings = stored[name] | {"image": stored[name]["image"] | {"format": "png"}}
        generators[name] = cast(Views, restore_environment(name, settings, trusted=False))
    return generators


class _SceneWriter:
    def __init__(self, export: Export, scene: ViewScene, *, is_alone: bool) -> None:
        self._put, self._scene = export.destination.put, scene
        self._name = scene.id.partition("/")[2]
        # A name may hold slashes and dots, and must still be one folder inside the export.
        self._folder = quote(self._name if is_alone else scene.id, safe="").replace(".", "%2E")
        pose, intrinsics, _ = overhead_camera(scene.site.mesh, max(scene.settings.image.sides))
        self._top = _View(f"{self._folder}/top_down_view.png", pose, intrinsics)
        self._put(self._top.path, scene.camera.render_overhead().data)

    def write(self, instance: Json, number: int, rng: random.Random) -> Iterator[tuple[str, Json]]:
        """Store an instance's images, and give its line of each task that it makes."""
        rig, solution = self._scene.rig, instance["solution"]
        folder = f"{self._folder}/sample_{number:03}"
        distractors = draw_rivals(self._scene, instance, len(LETTERS) - 1, rng)
        right = rng.randrange(len(distractors) + 1)
        paths = [*distractors[:right], solution, *distractors[right:]]
        start = self._render(f"{folder}/initial_view.png", tuple(instance["start"]))
        ends = [rig.follow(start.pose, path) for path in paths]
        ends[right] = tuple(instance["target"])
        options = [self._render(f"{folder}/option_{k:03}.png", end) for k, end in enumerate(ends)]
        listed = [
            option.meta() | {"is_gt": k == right, "action_seq": paths[k]}
            for k, option in enumerate(options)
        ]
        meta = {"initial": start.meta(), "options": listed}
        self._put(f"{folder}/meta.json", json.dumps(meta).encode())
        shared = {
            "scene_id": self._name,
            "sample_id": f"{self._folder}_sample_{number:03}",
            "meta": {
                "gt_action_seq_names": solution,
                "gt_action_seq_letters": [ACTION_LETTERS[action] for action in solution],
                "step_translation_m": rig.step,
                "step_rotation_deg": rig.turn,
            },
        }
        yield IVP, shared | self._planning(start, options[right], solution)
        if distractors:
            shared["gt_answer"] = LETTERS[right]
            yield P2V, shared | self._path_to_view(start, options, solution)
            yield V2P, shared | self._view_to_path(start, options[right], paths)

    def _planning(self, start: _View, target: _View, solution: list[str]) -> Json:
        tolerance = self._scene.settings.tolerance.for_solution(len(solution))
        views = {"target_view": target, "init_view": start, "top_down_view": self._top}
        return {
            "image_path": [view.path for view in views.values()],
            "image_detail": {name: view.detail() for name, view in views.items()},
            "gt_action_seq": solution,
            "success_criteria": {
                "pose_distance_threshold": tolerance.metres,
                "angle_threshold": tolerance.degrees,
            },
        }

    def _path_to_view(self, start: _View, options: list[_View], solution: list[str]) -> Json:
        question = f"You take the actions {', '.join(solution)}. What do you see then?"
        return self._choice(start, question, [IMAGE] * len(options), options)

    def _view_to_path(self, start: _View, target: _View, paths: Sequence[list[str]]) -> Json:
        question = f"Target view: {IMAGE}\nWhich actions lead from the initial view to the target?"
        return self._choice(start, question, [", ".join(path) for path in paths], [target])

    def _choice(self, start: _View, question: str, options: list[str], more: list[_View]) -> Json:
        lettered = [f"{letter}. {text}" for letter, text in zip(LETTERS, options, strict=True)]
        views = f"Initial view: {IMAGE}\nOverhead view: {IMAGE}"
        return {
            "prompt": "\n".join([self._scene.rules, views, question, *lettered, _REPLY]),
            "image_path": [view.path for view in (start, self._top, *more)],
        }

    def _render(self, path: str, pose: Pose) -> _View:
        self._put(path, self._scene.camera.draw(pose).data)
        return _View(path, pose, self._scene.settings.image.intrinsics())
