"""A selection of scenes, each with a connected part of its graph on its map."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from worldloom.core.settings import Json
from worldloom.report.budget import SizeBudget, clipped
from worldloom.report.maps import map_scene
from worldloom.report.selection import (
    Focus,
    find_frames,
    grouped,
    interleave,
    positions_of,
    rows_at,
    rows_with,
    spread,
)
from worldloom.storage.frames import FrameSpool
from worldloom.storage.log import Log
from worldloom.storage.records import Block, Shard
from worldloom.storage.shards import read_rows, read_shard

_MOST_SCENES = 24
_MOST_NODES = 2400  # shrinking their images is most of a report's time
_MOST_NODES_IN_A_SCENE = 800  # more would only hide each other
_MAP_PIXELS = 1280
_MOST_EDGES = 24  # that leave one node
_NODES_PER_SEED = 25


class ChosenScene(NamedTuple):
    id: str
    block: str
    metrics: Json  # its latest row in the `graphs` table


def choose_scenes(log: Log, focus: Focus) -> list[ChosenScene]:
    """Scenes that have a graph. Environments are interleaved, and so are their blocks."""

    def of_block(block: Block) -> list[ChosenScene]:
        latest = max(reversed(log.shards("graphs", block.id)), key=lambda shard: shard.rows)
        rows = [
            row for row in read_shard(latest).to_pylist() if focus.scene in (None, row["scene"])
        ]
        return [ChosenScene(row["scene"], block.id, row) for row in spread(rows, _MOST_SCENES)]

    def of_environment(blocks: list[Block]) -> list[ChosenScene]:
        blocks.sort(key=lambda block: block.split != "train")
        return interleave(map(of_block, spread(blocks, _MOST_SCENES // 2)))

    explored = {focus.block, *(shard.block for shard in focus.shards(log, "episodes"))}
    blocks = [b for b in log.blocks.values() if b.id in explored and log.shards("graphs", b.id)]
    environments = grouped(blocks, lambda block: block.environment)
    return interleave(map(of_environment, environments))[:_MOST_SCENES]


def gather_scenes(
    log: Log,
    chosen: Sequence[ChosenScene],
    episodes: Sequence[Json],
    budget: SizeBudget,
    ceiling: int,
) -> list[Json]:
    scenes = []
    nodes_left = _MOST_NODES
    # Small graphs go first, and leave what they do not need of their shares to the large ones.
    for done, scene in enumerate(sorted(chosen, key=lambda scene: scene.metrics["nodes"])):
        waiting = len(chosen) - done
        share_end = budget.used + (ceiling - budget.used) // waiting
        most = min(nodes_left // waiting, _MOST_NODES_IN_A_SCENE)
        moments = (m for e in episodes if e["scene"] == scene.id for m in e["moments"])
        visited = [node for moment in moments for node in moment["nodes"]]
        nodes = read_excerpt(log, scene.block, scene.id, visited, most)
        if shown := _show(log, scene, nodes, budget, share_end):
            scenes.append(shown)
            nodes_left -= len(shown["nodes"])
    return sorted(scenes, key=lambda s: (s["environment"], s["split"] != "train", s["name"]))


def _show(
    log: Log, chosen: ChosenScene, nodes: list[Json], budget: SizeBudget, ceiling: int
) -> Json | None:
    row = next(rows_with(log.shards("scenes", chosen.block), "scene", [chosen.id]))
    mapped = map_scene(log, chosen.block, row, nodes)
    scene = {key: row[key] for key in ("scene", "environment", "name", "split")}
    scene |= {"id": chosen.id, "figures": chosen.metrics, "map": mapped.backdrop, "nodes": []}
    if not budget.admit(scene, mapped.images, ceiling=ceiling, pixels=_MAP_PIXELS):
        return None
    needed = {node["frame"] for node in nodes if node["frame"]} - budget.images.keys()
    with FrameSpool(find_frames(log, chosen.block, needed)) as spool:
        for node, spot, text in zip(nodes, mapped.spots, mapped.texts, strict=True):
            coordinates = [None if part is None else round(part, 4) for part in spot]
            shown = node | {
                "state": clipped(node["state"], 2000),
                "spot": coordinates,
                "text": text,
            }
            images = [(node["frame"], spool[node["frame"]])] if node["frame"] in spool else []
            if not budget.admit(shown, images, ceiling=ceiling):
                break
            scene["nodes"].append(shown)
    return scene if scene["nodes"] else None


def read_excerpt(log: Log, block: str, scene: str, visited: Sequence[str], most: int) -> list[Json]:
    """Up to `most` nodes, in order of priority: the `visited` ones, then what lies around.

    An edge is [action, its target's place in this list or None, times taken].
    """
    node_index = log.shards("node_index", block)[-1]
    span = positions_of(node_index, "scene", [scene])
    edges = _Edges(log.shards("edge_index", block), range(span[0], span[-1] + 1))
    on_paths = positions_of(node_index, "node", visited).tolist()
    chosen = _breadth_first(on_paths, edges, most)
    indices = {position: index for index, position in enumerate(chosen)}
    nodes = dict(zip(sorted(chosen), rows_at(node_index, chosen, ["node", "state"]), strict=True))
    ids = [node["node"] for node in nodes.values()]
    # A state's own image has the id of its node.
    refs = rows_with(log.shards("picture_index", block), "picture", ids)
    frames = {ref["picture"]: (ref["frame"], ref["flaw"]) for ref in refs}
    for position, node in nodes.items():
        frame, flaw = frames.get(node["node"], (None, None))
        node.update(frame=frame, flaw=flaw, degree=len(edges.rows_from(position)), edges=[])
    for edge in edges.leaving(chosen):
        shown = [clipped(edge["action"], 200), indices.get(edge["target"]), edge["count"]]
        nodes[edge["source"]]["edges"].append(shown)
    return [nodes[position] for position in chosen]


class _Edges:
    """The ends of one scene's edges. The index is ordered by source, so they are one stretch."""

    def __init__(self, shards: Sequence[Shard], nodes: range) -> None:
        self.nodes = nodes
        self._shards = shards[-1:]
        self._first_row = 0
        degrees, targets = np.zeros(len(nodes), np.int64), [np.empty(0, np.int32)]
        for shard in self._shards:
            for part in read_rows(shard, ["source", "target"]):
                sources = part["source"].to_numpy()
                start, stop = np.searchsorted(sources, [nodes.start, nodes.stop]).tolist()
                self._first_row += start
                degrees += np.bincount(sources[start:stop] - nodes.start, minlength=len(nodes))
                targets.append(part["target"].to_numpy()[start:stop].copy())
        self._starts = np.concatenate([[0], degrees.cumsum()])
        self._targets = np.concatenate(targets)

    def rows_from(self, node: int) -> range:
        here = node - self.nodes.start
        return range(self._starts[here], self._starts[here + 1])

    def neighbours(self, node: int) -> list[int]:
        return self._targets[list(self.rows_from(node)[:_MOST_EDGES])].tolist()

    def leaving(self, nodes: Sequence[int]) -> Iterator[Json]:
        rows = [self._first_row + row for n in nodes for row in self.rows_from(n)[:_MOST_EDGES]]
        for shard in self._shards:
            yield from rows_at(shard, rows)


def _breadth_first(on_paths: list[int], edges: _Edges, most: int) -> list[int]:
    """Breadth first, from the visited nodes and from seeds all over the scene."""
    seeds = spread(edges.nodes, most // _NODES_PER_SEED)
    chosen = dict.fromkeys([*on_paths, *seeds])
    queue, unreached = deque(chosen), iter(edges.nodes)
    while len(chosen) < min(most, len(edges.nodes)):
        for node in edges.neighbours(queue.popleft()) if queue else [next(unreached)]:
            if node not in chosen:
                chosen[node] = None
                queue.append(node)
    return list(chosen)[:most]
