"""Reading what a block's samples are made from."""

import functools
from collections.abc import Sequence
from typing import cast

from worldloom.core.abilities import Dynamics
from worldloom.graphs.index import BlockIndex
from worldloom.pipeline.stored.scenes import Scenes
from worldloom.storage.records import Shard
from worldloom.storage.shards import read_table
from worldloom.supervision import Material
from worldloom.supervision.episode_reader import Archive
from worldloom.supervision.scene_data import WALK_COLUMNS, Walk, walks_by_scene


class Materials:
    def __init__(self, scenes: Scenes, shards: Sequence[Shard], horizon: int) -> None:
        self.index = BlockIndex.read(shards)
        self._scenes = scenes
        self._shards = shards
        self._horizon = horizon
        self._archive = Archive(shards)
        self._made: dict[str, Material] = {}

    def __call__(self, name: str) -> Material:
        if name not in self._made:
            self._made[name] = Material(
                scene=cast(Dynamics, self._scenes(name)),
                graph=self.index.graph(name),
                sights=self.index.sights(name),
                horizon=self._horizon,
                walks=lambda: self._walks.get(name, []),
                archive=self._archive,
            )
        return self._made[name]

    @functools.cached_property
    def _walks(self) -> dict[str, list[Walk]]:
        tables = {name: read_table(name, self._shards, of) for name, of in WALK_COLUMNS.items()}
        return walks_by_scene(**tables)
