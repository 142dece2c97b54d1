"""Depth, object ids and cameras for the Loader's rows, rendered on demand."""

import threading
from dataclasses import dataclass
from numbers import Integral
from operator import attrgetter
from typing import Any

from cachetools import LRUCache, cached

from worldloom.core.errors import InputError
from worldloom.core.viewpoints import HasObjects, Viewpoints
from worldloom.pipeline.stored.scenes import BlockScenes, Scenes
from worldloom.storage.log import Log

# A shuffled batch comes from all over a run, and a mesh is far slower to build than a view.
_CACHED_BLOCKS = 64


@dataclass(frozen=True)
class Geometry:
    """For the Loader's `geometry`: gives the view of each state as a dict.

    Its keys are `depth` (float32 metres along the camera's Z; 0 where there is none), `objects`
    (int32 ids; -1 where the view is empty), `categories` (by id), `intrinsics` (3×3, in pixels) and
    `camera_to_world` (4×4; the camera's X is right, Y down and Z forward).

    Args:
        width: In pixels. By default that of the stored frames.
        trust: Allows importing an environment that the run names.
    """

    width: int | None = None
    trust: bool = False

    def __post_init__(self) -> None:
        if self.width is not None and not (isinstance(self.width, Integral) and self.width > 0):
            raise InputError(f"the width must be a whole number of pixels, not {self.width!r}")

    def __call__(self, log: Log, block: str, scene_id: str, state: str) -> dict[str, Any]:
        scene = _load_scenes(log, block, self.trust)(scene_id)
        if not isinstance(scene, Viewpoints):
            raise InputError(
                f"the states of '{log.blocks[block].environment}' are no camera views, so they "
                "have no geometry; choose others with `environment`"
            )
        view = scene.geometry(state, self.width)
        named = scene.named_objects if isinstance(scene, HasObjects) else {}
        return {
            "depth": view.depth,
            "objects": view.objects,
            "categories": {id: each.category for id, each in named.items()},
            "intrinsics": view.intrinsics,
            "camera_to_world": view.camera_to_world,
        }


@cached(
    LRUCache(_CACHED_BLOCKS, attrgetter("fullness")),
    key=lambda log, block, trust: (log.url, block, trust),
    lock=threading.Lock(),
)
def _load_scenes(log: Log, block: str, trust: bool) -> Scenes:
    return BlockScenes.restore(log, log.blocks[block], trusted=trust).load()
