"""Drawing each stored picture again."""

from collections.abc import Sequence

import numpy as np

from worldloom.core.environment import Scene
from worldloom.core.observations import Drawing, Picture
from worldloom.core.seeds import content_hash
from worldloom.graphs.explored import image_id
from worldloom.graphs.index import FrameRef
from worldloom.pipeline.verification.findings import Findings, NotReplayableError
from worldloom.render.images import decode_image
from worldloom.storage.frames import read_frames
from worldloom.storage.records import Shard
from worldloom.supervision.dataset import require

# Another platform or JPEG library moves many pixels a little, and a few along edges a lot.
_NOTICEABLE, _MOST_NOTICEABLE_SHARE = 24, 0.002
_MOST_MEAN_DIFFERENCE = 2.0
# OpenGL settles ties in its own way: an edge through pixels' centres, or surfaces that coincide.
# A moved cube changes no more than that, so such a frame can be neither confirmed nor failed.
_MOST_SHARE_WITH_GL = 0.1
_WRONG = "it is not what the scene shows there"


class Redrawer:
    def __init__(
        self,
        frame_refs: dict[str, FrameRef],
        shards: Sequence[Shard],
        findings: Findings,
        used_gl: bool,
    ) -> None:
        self._frame_refs = frame_refs
        self._shards = [shard for shard in shards if shard.table in ("frames", "frame_index")]
        self._findings = findings
        self._used_gl = used_gl
        self._checked: set[str] = set()

    def frame(self, scene: Scene, picture: Picture) -> str | None:
        """The frame that the run holds for a picture, which is checked the first time."""
        name = image_id(scene, picture)
        if name not in self._frame_refs:
            return None
        frame, flaw = self._frame_refs[name]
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
                    self._compare(Drawing(stored, flaw), fresh)
        return frame

    def _compare(self, stored: Drawing, fresh: Drawing) -> None:
        one, other = decode_image(stored.data), decode_image(fresh.data)
        require(one.shape == other.shape, _WRONG)
        difference = np.abs(one.astype(np.int16) - other)
        noticeable = (difference > _NOTICEABLE).mean()
        if difference.mean() <= _MOST_MEAN_DIFFERENCE and noticeable <= _MOST_NOTICEABLE_SHARE:
            return
        # From inside furniture, surfaces that coincide may fill the view.
        is_unusable = bool(stored.flaw and fresh.flaw)
        require(self._used_gl and (is_unusable or noticeable <= _MOST_SHARE_WITH_GL), _WRONG)
        raise NotReplayableError("OpenGL drew some frames a little unlike the rasteriser")
