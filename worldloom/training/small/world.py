"""What the trainer looks up in a run beside the Loader's rows. It draws no picture."""

import functools
import json
from collections.abc import Mapping

from worldloom.agents.episode import Episode
from worldloom.core.environment import Generator, Scene
from worldloom.core.errors import InputError
from worldloom.core.settings import Json
from worldloom.storage.log import Log
from worldloom.storage.shards import read_table
from worldloom.training.small.features import Layout


class World:
    def __init__(self, log: Log, environments: Mapping[str, Generator]) -> None:
        self._log, self._environments = log, environments
        self._built: dict[str, Scene] = {}

    @functools.cached_property
    def layouts(self) -> dict[str, Layout]:
        """Of the environments that the policy can play. Any others are left out."""
        shards = {s.environment: s for s in self._log.shards("instances") if s.split == "train"}
        layouts, reason = {}, "none of its actions can be chosen from a list"
        for name in self._environments.keys() & shards.keys():
            [row] = read_table("instances", [shards[name]]).slice(0, 1).to_pylist()
            if (scene := self.scene(row)).actions:
                with Episode(scene, json.loads(row["spec"]), horizon=1, seed=0) as episode:
                    try:
                        layouts[name] = Layout.of(episode)
                    except InputError as error:
                        reason = str(error)
        if shards and not layouts:
            raise InputError(f"the small trainer can learn nothing from this run: {reason}")
        return layouts

    def scene(self, row: Json) -> Scene:
        """That of any row which names its environment and scene."""
        if (id := row["scene"]) not in self._built:
            environment, spec = self._environments[row["environment"]], json.loads(self._scenes[id])
            self._built[id] = environment.scene_class(environment, id, spec, None)
        return self._built[id]

    @functools.cached_property
    def states(self) -> dict[str, str]:
        return self._column("nodes", "node", "state")

    @functools.cached_property
    def frames(self) -> dict[str, str]:
        return self._column("nodes", "node", "frame")

    @functools.cached_property
    def instances(self) -> dict[str, str]:
        return self._column("instances", "instance", "spec")

    @functools.cached_property
    def _scenes(self) -> dict[str, str]:
        return self._column("scenes", "scene", "spec")

    def _column(self, table: str, key: str, column: str) -> dict[str, str]:
        shards = [shard for shard in self._log.shards(table) if shard.split == "train"]
        pairs = zip(*read_table(table, shards, [key, column]).to_pydict().values(), strict=True)
        return {name: value for name, value in pairs if value is not None}
