"""What a block's episodes of all rounds have shown: the paths that lead to success."""

import functools
import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from worldloom.core.environment import Scene
from worldloom.core.search import distances_from
from worldloom.core.settings import Json
from worldloom.graphs.index import BlockIndex
from worldloom.storage.records import Shard
from worldloom.storage.shards import read_columns, read_table
from worldloom.storage.tables import SCHEMAS


def success_index(shards: Sequence[Shard]) -> pa.Table:
    """The `success_index` among these shards, with the ends of their successful episodes added."""
    episodes, steps = ([s for s in shards if s.table == name] for name in ("episodes", "steps"))
    rows = read_columns("episodes", episodes, ["episode", "scene", "instance", "success"])
    last = read_columns("steps", steps, ["episode", "target"]).to_pydict()
    ends = dict(zip(*last.values(), strict=True))  # an episode's turns are stored in order
    found = {tuple(row.values()) for row in read_table("success_index", shards).to_pylist()}
    for row in rows.to_pylist():
        if row["success"] and (node := ends.get(row["episode"])):
            found.add((row["scene"], row["instance"], node))
    schema = SCHEMAS["success_index"]
    return pa.Table.from_pylist(
        [dict(zip(schema.names, r, strict=True)) for r in sorted(found)], schema
    )


class Experience:
    """Reads a block's `instances`, `success_index` and graph, each when it is first needed."""

    def __init__(self, shards: Sequence[Shard], scenes: Callable[[str], Scene]) -> None:
        self._shards, self.scene = shards, scenes
        self._by_goal = functools.lru_cache(256)(self._search)

    def spec(self, instance: str) -> Json:
        return json.loads(self._specs[instance])

    def distances(self, scene: str, instance: str) -> dict[str, int]:
        """By node: the fewest observed edges to where some episode with this goal has succeeded."""
        return self._by_goal(scene, self.scene(scene).goal_key(self.spec(instance)))

    def _search(self, name: str, goal: Hashable) -> dict[str, int]:
        scene, graph = self.scene(name), self._index.graph(name)
        ends = [n for id, n in self._successes[name] if scene.goal_key(self.spec(id)) == goal]
        entries = defaultdict(list)
        observed = graph.edges.take(graph.edges.counts > 0)  # the others come from the dynamics
        for source, target in zip(
            observed.sources.tolist(), observed.targets.tolist(), strict=True
        ):
            entries[target].append(source)
        found = distances_from(map(graph.position, ends), entries.__getitem__)
        return {graph.node_at(position): distance for position, distance in found.items()}

    @functools.cached_property
    def _index(self) -> BlockIndex:
        return BlockIndex.read(self._shards)

    @functools.cached_property
    def _specs(self) -> dict[str, str]:
        return dict(self._columns("instances", "instance", "spec"))

    @functools.cached_property
    def _successes(self) -> dict[str, list[tuple[str, str]]]:
        by_scene = defaultdict(list)
        for scene, instance, node in self._columns("success_index", "scene", "instance", "node"):
            by_scene[scene].append((instance, node))
        return by_scene

    def _columns(self, table: str, *names: str) -> Iterator[Any]:
        return zip(*read_table(table, self._shards, names).to_pydict().values(), strict=True)
