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
_SCHEMA = pa.schema(dict.fromkeys(("run", "block", "split", "scene", "key"), pa.string()))
_ALIASES = "split_aliases"


def split_aliases(source: Input | None, name: str, spec: str) -> list[str]:
    """The further split keys of a scene from a file: those in its spec, and one of its bytes.

    The last still matches where two releases compute a file's split keys differently.
    """
    if source is None:
        return []
    listed = json.loads(spec).get(_ALIASES, []) if f'"{_ALIASES}"' in spec else []
    content = json.dumps(source.hashes, sort_keys=True), name.removeprefix(source.name)
    return [*listed, stable_id(*content)] if source.hashes else listed


def scene_splits(log: Log) -> pa.Table:
    """A row for each split key of each scene of a run, inherited scenes included."""
    sources = {
        block.id: log.inputs.get((block.environment, block.input or ""))
        for block in log.blocks.values()
    }
    return read_scene_splits(log.shards("scenes"), sources)


def read_scene_splits(shards: Iterable[Shard], sources: Mapping[str, Input | None]) -> pa.Table:
    """`scene_splits` for shards that may be uncommitted. `sources` has each block's input."""

    def read(shard: Shard) -> pa.Table:
        source = sources.get(shard.block)
        rows = read_shard(shard, ["scene", "name", "split_key", *(["spec"] if source else [])])
        labels = {"run": shard.root, "block": shard.block, "split": shard.split}
        keyed = [
            labels | {"scene": row["scene"], "key": key}
            for row in rows.to_pylist()
            for key in (row["split_key"], *split_aliases(source, row["name"], row.get("spec", "")))
        ]
        return pa.Table.from_pylist(keyed, _SCHEMA)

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
        shared = inside.filter(pc.is_in(inside["key"], outside["key"]))
        conflicting.update(shared["scene"].to_pylist())
        if len(shared) and example is None:
            [first] = shared.slice(0, 1).to_pylist()
            example = first, scenes_where(outside, "key", [first["key"]]).slice(0, 1).to_pylist()[0]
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
