"""Drawing each stored picture again."""

from collections.abc import Sequence

import numpy as np

from worldloom.core.environment import Scene
from worldloom.core.observations import Picture
from worldloom.core.seeds import content_hash
from worldloom.graphs.atlas import picture_id
from worldloom.graphs.index import Sight
from worldloom.pipeline.verification.findings import Findings
from worldloom.render.images import decode_image
from worldloom.storage.frames import read_frames
from worldloom.storage.records import Shard
from worldloom.supervision.dataset import require

# Another platform or JPEG library moves many pixels a little, and a few along edges a lot.
_NOTICEABLE, _MOST_NOTICEABLE_SHARE = 24, 0.002
_MOST_MEAN_DIFFERENCE = 2.0


class Redrawer:
    def __init__(
        self, sights: dict[str, Sight], shards: Sequence[Shard], findings: Findings
    ) -> None:
        self._sights = sights
        self._shards = [shard for shard in shards if shard.table in ("frames", "frame_index")]
        self._findings = findings
        self._checked: set[str] = set()

    def frame(self, scene: Scene, picture: Picture) -> str | None:
        """The frame that the run holds for a picture, which is checked the first time."""
        name = picture_id(scene, picture)
        if name not in self._sights:
            return None
        frame, flaw = self._sights[name]
        if name not in self._checked:
            self._checked.add(name)
            with self._findings.replaying(
                "frames", f"frame {frame} of picture {name} in {scene.id}"
            ):
                fresh = picture.draw()
                if content_hash(fresh.data) == frame:
                    require(fresh.flaw == flaw, f"its flaw is {fresh.flaw}, not {flaw}")
                else:
                    stored = dict(read_frames(self._shards, [frame]))[frame]
                    require(_look_alike(stored, fresh.data), "it is not what the scene shows there")
        return frame


def _look_alike(first: bytes, second: bytes) -> bool:
    one, other = decode_image(first), decode_image(second)
    if one.shape != other.shape:
        return False
    difference = np.abs(one.astype(np.int16) - other)
    is_close = difference.mean() <= _MOST_MEAN_DIFFERENCE
    return bool(is_close and (difference > _NOTICEABLE).mean() <= _MOST_NOTICEABLE_SHARE)
