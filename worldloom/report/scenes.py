"""Some scenes, each with a part of its graph on its map."""

from collections.abc import Sequence
from typing import NamedTuple

from worldloom.core.settings import Json
from worldloom.report.choosing import grouped, in_turns, spread
from worldloom.report.excerpt import read_excerpt
from worldloom.report.focus import Focus
from worldloom.report.maps import map_scene
from worldloom.report.scanning import find_frames, rows_with
from worldloom.report.space import Space, clipped
from worldloom.storage.frames import FrameSpool
from worldloom.storage.log import Log
from worldloom.storage.records import Block
from worldloom.storage.shards import read_shard

_MOST_SCENES = 24
_MOST_NODES = 2400  # shrinking their pictures is most of a report's time
_MOST_NODES_IN_A_SCENE = 800  # more would only hide each other
_MAP_PIXELS = 1280


class ChosenScene(NamedTuple):
    id: str
    block: str
    figures: Json  # its latest row in the `graphs` table


def choose_scenes(log: Log, focus: Focus) -> list[ChosenScene]:
    """Scenes that have a graph. Environments take turns, and so do their blocks."""

    def of_block(block: Block) -> list[ChosenScene]:
        latest = max(reversed(log.shards("graphs", block.id)), key=lambda shard: shard.rows)
        rows = [
            row for row in read_shard(latest).to_pylist() if focus.scene in (None, row["scene"])
        ]
        return [ChosenScene(row["scene"], block.id, row) for row in spread(rows, _MOST_SCENES)]

    def of_environment(blocks: list[Block]) -> list[ChosenScene]:
        blocks.sort(key=lambda block: block.split != "train")
        return in_turns(map(of_block, spread(blocks, _MOST_SCENES // 2)))

    played = {shard.block for shard in focus.shards(log, "episodes")}
    blocks = [b for b in log.blocks.values() if b.id in played and log.shards("graphs", b.id)]
    environments = grouped(blocks, lambda block: block.environment)
    return in_turns(map(of_environment, environments))[:_MOST_SCENES]


def gather_scenes(
    log: Log, chosen: Sequence[ChosenScene], episodes: Sequence[Json], space: Space, ceiling: int
) -> list[Json]:
    scenes = []
    nodes_left = _MOST_NODES
    # Small graphs go first, and leave what they do not need of their shares to the large ones.
    for done, scene in enumerate(sorted(chosen, key=lambda scene: scene.figures["nodes"])):
        waiting = len(chosen) - done
        mark = space.used + (ceiling - space.used) // waiting
        most = min(nodes_left // waiting, _MOST_NODES_IN_A_SCENE)
        moments = (m for e in episodes if e["scene"] == scene.id for m in e["moments"])
        visited = [node for moment in moments for node in moment["nodes"]]
        nodes = read_excerpt(log, scene.block, scene.id, visited, most)
        if shown := _show(log, scene, nodes, space, mark):
            scenes.append(shown)
            nodes_left -= len(shown["nodes"])
    return sorted(scenes, key=lambda s: (s["environment"], s["split"] != "train", s["name"]))


def _show(
    log: Log, chosen: ChosenScene, nodes: list[Json], space: Space, ceiling: int
) -> Json | None:
    row = next(rows_with(log.shards("scenes", chosen.block), "scene", [chosen.id]))
    mapped = map_scene(log, chosen.block, row, nodes)
    scene = {key: row[key] for key in ("scene", "environment", "name", "split")}
    scene |= {"figures": chosen.figures, "map": mapped.backdrop, "nodes": []}
    if not space.admit(scene, mapped.pictures, ceiling=ceiling, pixels=_MAP_PIXELS):
        return None
    needed = {node["frame"] for node in nodes if node["frame"]} - space.pictures.keys()
    with FrameSpool(find_frames(log, chosen.block, needed)) as spool:
        for node, spot, text in zip(nodes, mapped.spots, mapped.texts, strict=True):
            place = [None if part is None else round(part, 4) for part in spot]
            shown = node | {"state": clipped(node["state"], 2000), "spot": place, "text": text}
            pictures = [(node["frame"], spool[node["frame"]])] if node["frame"] in spool else []
            if not space.admit(shown, pictures, ceiling=ceiling):
                break
            scene["nodes"].append(shown)
    return scene if scene["nodes"] else None
