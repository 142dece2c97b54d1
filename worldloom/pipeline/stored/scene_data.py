"""Reading what a block's samples are made from."""

import functools
from collections.abc import Sequence
from typing import cast

from cachetools import LRUCache

from worldloom.agents.replies import ReplyStyle
from worldloom.core.abilities import Dynamics
from worldloom.core.geometry import ViewGeometry
from worldloom.graphs.explored import ExploredScene
from worldloom.graphs.index import BlockIndex
from worldloom.pipeline.stored.scenes import Scenes
from worldloom.render.cache import RenderCache
from worldloom.storage.records import Shard
from worldloom.storage.shards import ShardWriter, read_table
from worldloom.supervision import SceneData
from worldloom.supervision.episode_reader import EpisodeReader
from worldloom.supervision.on_demand import OnDemandViews
from worldloom.supervision.scene_data import PATH_COLUMNS, EpisodePath, episode_paths_by_scene

_DEPTH_MAPS = 2048  # of 32 kB each
_IMAGE_BYTES = 32 << 20


class SceneDataCache:
    """The `SceneData` of a block's scenes. `writer` takes the views that samples add to them."""

    def __init__(
        self,
        scenes: Scenes,
        shards: Sequence[Shard],
        horizon: int,
        replies: ReplyStyle | None = None,
        writer: ShardWriter | None = None,
    ) -> None:
        self.index = BlockIndex.read(shards)
        self.explored: dict[str, ExploredScene] = {}  # the scenes that samples have added to
        self._scenes = scenes
        self._writer = writer
        self._images = RenderCache(_IMAGE_BYTES)
        self._shards = shards
        self._horizon = horizon
        self._replies = replies
        self._depth_maps: LRUCache[tuple[str, str], ViewGeometry | None] = LRUCache(_DEPTH_MAPS)
        self._reader = EpisodeReader(shards)
        self._by_scene: dict[str, SceneData] = {}

    def __call__(self, name: str) -> SceneData:
        if name not in self._by_scene:
            scene, frame_refs = cast(Dynamics, self._scenes(name)), self.index.frame_refs(name)
            recorder = (
                functools.partial(self._recorder, name, self._writer) if self._writer else None
            )
            self._by_scene[name] = SceneData(
                scene=scene,
                graph=self.index.graph(name),
                frame_refs=frame_refs,
                horizon=self._horizon,
                episode_paths=lambda: self._episode_paths.get(name, []),
                reader=self._reader,
                on_demand=OnDemandViews(
                    scene, frame_refs, self._images, self._depth_maps, recorder
                ),
                replies=self._replies,
            )
        return self._by_scene[name]

    def _recorder(self, name: str, writer: ShardWriter) -> ExploredScene:
        if name not in self.explored:
            self.explored[name] = ExploredScene(
                self._scenes(name), self.index, writer, self._images
            )
        return self.explored[name]

    @functools.cached_property
    def _episode_paths(self) -> dict[str, list[EpisodePath]]:
        tables = {name: read_table(name, self._shards, of) for name, of in PATH_COLUMNS.items()}
        return episode_paths_by_scene(**tables)
