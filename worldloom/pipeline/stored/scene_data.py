"""Reading what a block's samples are made from."""

import functools
from collections.abc import Sequence
from typing import cast

from cachetools import LRUCache

from worldloom.agents.replies import ReplyStyle
from worldloom.core.abilities import Dynamics
from worldloom.core.geometry import ViewGeometry
from worldloom.graphs.index import BlockIndex
from worldloom.pipeline.stored.scenes import Scenes
from worldloom.storage.records import Shard
from worldloom.storage.shards import read_table
from worldloom.supervision import SceneData
from worldloom.supervision.episode_reader import EpisodeReader
from worldloom.supervision.scene_data import PATH_COLUMNS, EpisodePath, episode_paths_by_scene

_DEPTH_MAPS = 2048  # of 32 kB each


class SceneDataCache:
    def __init__(
        self,
        scenes: Scenes,
        shards: Sequence[Shard],
        horizon: int,
        replies: ReplyStyle | None = None,
    ) -> None:
        self.index = BlockIndex.read(shards)
        self._scenes = scenes
        self._shards = shards
        self._horizon = horizon
        self._replies = replies
        self._depth_maps: LRUCache[tuple[str, str], ViewGeometry | None] = LRUCache(_DEPTH_MAPS)
        self._reader = EpisodeReader(shards)
        self._by_scene: dict[str, SceneData] = {}

    def __call__(self, name: str) -> SceneData:
        if name not in self._by_scene:
            self._by_scene[name] = SceneData(
                scene=cast(Dynamics, self._scenes(name)),
                graph=self.index.graph(name),
                frame_refs=self.index.frame_refs(name),
                horizon=self._horizon,
                episode_paths=lambda: self._episode_paths.get(name, []),
                reader=self._reader,
                depth_maps=self._depth_maps,
                replies=self._replies,
            )
        return self._by_scene[name]

    @functools.cached_property
    def _episode_paths(self) -> dict[str, list[EpisodePath]]:
        tables = {name: read_table(name, self._shards, of) for name, of in PATH_COLUMNS.items()}
        return episode_paths_by_scene(**tables)
