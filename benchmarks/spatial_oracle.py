"""Answers spatial questions with Open3D's ray casting and the boxes, and none of their own code."""

import functools
import json
from collections.abc import Sequence

import numpy as np
import open3d
from scipy.spatial.transform import Rotation

from worldloom import Run
from worldloom.core.settings import Json

_PIXELS = 256
_LEAST_AREA = 0.008  # a little under the dataset's 1%, since the two count at other resolutions


class SpatialOracle:
    """For a `views` run with square images and a `field_of_view`."""

    def __init__(self, run: Run) -> None:
        self._run = run
        nodes = run.table("nodes").to_table(["node", "state"]).to_pydict()
        self._states = dict(zip(*nodes.values(), strict=True))
        self._load = functools.lru_cache(4)(self._read_scene)
        self._ids = functools.lru_cache(512)(self._cast)

    def disagreement(self, sample: Json) -> str | None:
        """Why the oracle would answer otherwise, or would not have asked."""
        details, objects = json.loads(sample["details"]), self._load(sample["scene"])[2]
        masks = [self._ids(sample["scene"], node) for node in details["frames"]]
        named = [[n for n in objects if objects[n][0] == name] for name in details["objects"]]
        label = sample["answer"]
        if options := json.loads(sample["options"] or "[]"):
            label = options["ABCD".index(label)]

        def area(id: int) -> float:
            return max((mask == id).mean() for mask in masks)

        if details["question"] == "count":
            count = sum(area(id) > _LEAST_AREA for id in named[0])
            return None if str(count) == label else f"it counts {count}"
        if any(len(ids) != 1 or area(ids[0]) < _LEAST_AREA for ids in named):
            return "an object is ambiguous or hardly visible"
        ids = [ids[0] for ids in named]
        boxes = [np.reshape(objects[id][1], (2, 3)) for id in ids]
        is_right = self._is_right(label, details, ids, boxes, masks)
        return None if is_right else f"{label} is wrong"

    def _is_right(
        self,
        label: str,
        details: Json,
        ids: list[int],
        boxes: list[np.ndarray],
        masks: list[np.ndarray],
    ) -> bool:
        names, places = details["objects"], [box.mean(axis=0)[:2] for box in boxes]
        match details["question"]:
            case "distance":
                return abs(_gap(*boxes) - float(label)) < 0.006
            case "nearest":
                return label == names[1 + np.argmin([_gap(boxes[0], box) for box in boxes[1:]])]
            case "size":
                x, y, z = boxes[0][1] - boxes[0][0]
                return abs((z if details["side"] == "height" else max(x, y)) - float(label)) < 0.006
            case "order":
                firsts = [[(mask == id).mean() > 3e-4 for mask in masks].index(True) for id in ids]
                return label == ", ".join(names[n] for n in np.argsort(firsts))
            case "direction":
                ahead, left = _relative(*places)
                side = "left" if left > 0 else "right"
                medium = "back" if -ahead > abs(left) else side
                hard = f"{'front' if ahead > 0 else 'back'}-{side}"
                return label == {"easy": side, "medium": medium, "hard": hard}[details["grade"]]
            case "viewpoint":
                camera = self._pose(details["frames"][details["frame"] - 1])[:2]
                ahead, left = _relative(places[0], camera, places[1])
                sides = {
                    "in front": ahead,
                    "behind": -ahead,
                    "to the left": left,
                    "to the right": -left,
                }
                return label == max(sides, key=sides.__getitem__)
        pixels = np.array(json.loads(f"[{label}]")) * _PIXELS / 1000
        if details["question"] == "point":
            return masks[0][int(pixels[1]), int(pixels[0])] == ids[0]
        rows, columns = np.nonzero(masks[0] == ids[0])
        true = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
        inner = np.minimum(true[2:], pixels[2:]) - np.maximum(true[:2], pixels[:2])
        outer = np.maximum(true[2:], pixels[2:]) - np.minimum(true[:2], pixels[:2])
        return inner.prod() / outer.prod() > 0.75

    def _pose(self, node: str) -> np.ndarray:
        return np.array(json.loads(self._states[node])["pose"])

    def _read_scene(self, id: str) -> tuple[object, np.ndarray, dict[int, tuple[str, list]], float]:
        scene = self._run.scene(id)
        mesh, rays = scene.site.mesh, open3d.t.geometry.RaycastingScene()
        rays.add_triangles(mesh.vertices, mesh.triangles.astype(np.uint32))
        listed = (
            scene.spec["house"]["furniture"] if "house" in scene.spec else scene.spec["objects"]
        )
        objects = {n: (o.get("name") or o["category"], o["box"]) for n, o in enumerate(listed, 1)}
        return rays, mesh.object_ids, objects, scene.settings.image.field_of_view

    def _cast(self, scene: str, node: str) -> np.ndarray:
        """The object id at each pixel."""
        rays, object_ids, _, degrees = self._load(scene)
        pose = self._pose(node)
        line = ((np.arange(_PIXELS) + 0.5) / _PIXELS * 2 - 1) * np.tan(np.radians(degrees / 2))
        local = np.dstack([*np.meshgrid(line, line), np.ones((_PIXELS, _PIXELS))])
        directions = local @ Rotation.from_euler("xyz", pose[3:], degrees=True).as_matrix().T
        starts = pose[:3] + 0.05 * directions  # the near plane
        hits = rays.cast_rays(np.dstack([starts, directions]).astype(np.float32), nthreads=1)
        triangles = hits["primitive_ids"].numpy()
        return np.where(triangles < len(object_ids), object_ids.take(triangles, mode="clip"), -1)


def _gap(first: np.ndarray, second: np.ndarray) -> float:
    """By projecting each box's closest point onto the other."""
    point = second.mean(axis=0).clip(*first)
    other = point.clip(*second)
    return float(np.linalg.norm(other.clip(*first) - other))


def _relative(own: np.ndarray, facing: np.ndarray, other: np.ndarray) -> Sequence[float]:
    """How far ahead, and how far to the left."""
    (dx, dy), (x, y) = facing - own, other - own
    return dx * x + dy * y, dx * y - dy * x
