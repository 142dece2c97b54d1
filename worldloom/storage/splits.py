"""Finding the scenes that are in one split here and in another there, wherever runs meet."""

import json
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.compute as pc

from worldloom.core.seeds import stable_id
from worldloom.storage.log import Log
from worldloom.storage.records import SPLITS, Input, Shard
from worldloom.storage.shards import read_shard

SAME_SPLITS = (
    "make the runs with the same `splits`, or list the scene under the same split in each recipe"
)
_COLUMNS = ("run", "block", "split", "scene", "split_key", "file_key")
_SCHEMA = pa.schema(dict.fromkeys(_COLUMNS, pa.string()))


def file_key(source: Input | None, scene: str) -> str | None:
    """Identifies a scene by the bytes that it was read from.

    Releases may compute split keys differently, and this still matches their runs' scenes.
    """
    if source is None or not source.hashes:
        return None
    return stable_id(json.dumps(source.hashes, sort_keys=True), scene.removeprefix(source.name))


def scene_splits(log: Log) -> pa.Table:
    """A row for each scene of a run, inherited ones included, with its split and its keys."""
    sources = {
        block.id: log.inputs.get((block.environment, block.input or ""))
        for block in log.blocks.values()
    }
    return read_scene_splits(log.shards("scenes"), sources)


def read_scene_splits(shards: Iterable[Shard], sources: Mapping[str, Input | None]) -> pa.Table:
    """`scene_splits` for shards that may be uncommitted. `sources` has each block's input."""

    def read(shard: Shard) -> pa.Table:
        rows = read_shard(shard, ["scene", "name", "split_key"]).to_pydict()
        source = sources.get(shard.block)
        labels = {"run": shard.root, "block": shard.block, "split": shard.split}
        rows |= {column: [label] * shard.rows for column, label in labels.items()}
        rows["file_key"] = [file_key(source, name) for name in rows["name"]]
        return pa.Table.from_pydict(rows, _SCHEMA)

    with ThreadPoolExecutor(8) as pool:
        return pa.concat_tables([_SCHEMA.empty_table(), *pool.map(read, shards)])


def scenes_where(scenes: pa.Table, column: str, values: Iterable[str]) -> pa.Table:
    """The rows of `scene_splits` that have one of the values in a column."""
    return scenes.filter(pc.is_in(scenes[column], pa.array(list(values), pa.string())))


def split_conflict(scenes: pa.Table, others: pa.Table) -> str | None:
    """Describes the scenes that `others` has in a different split, if there are any."""
    example, conflicting = None, set()
    for split in SPLITS:
        inside = scenes_where(scenes, "split", [split])
        outside = scenes_where(others, "split", set(SPLITS) - {split})
        for key in ("split_key", "file_key"):
            shared = inside.filter(pc.is_in(inside[key], outside[key].drop_null()))
            conflicting.update(shared["scene"].to_pylist())
            if len(shared) and example is None:
                first = shared.slice(0, 1).to_pylist()[0]
                twin = scenes_where(outside, key, [first[key]]).slice(0, 1).to_pylist()[0]
                example = first, twin
    if example is None:
        return None
    first, twin = example
    alias = "" if twin["scene"] == first["scene"] else f", as {twin['scene']}"
    more = f" ({len(conflicting):,} scenes conflict in all)" if len(conflicting) > 1 else ""
    return (
        f"scene {first['scene']} is in both the {first['split']} split of {first['run']} and "
        f"the {twin['split']} split of {twin['run']}{alias}{more}"
    )


def conflict_among(logs: Sequence[Log], used: Iterable[Shard] | None = None) -> str | None:
    """`split_conflict` within and between runs; with `used`, for those shards' scenes alone."""
    scenes = pa.concat_tables(map(scene_splits, logs))
    if used is None:
        return split_conflict(scenes, scenes)
    return split_conflict(scenes_where(scenes, "block", {shard.block for shard in used}), scenes)
