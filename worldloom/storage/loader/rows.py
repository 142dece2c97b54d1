"""Turning stored rows into what a trainer gets: episodes with steps, edges with frames."""

import functools
import importlib.util
import io
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from worldloom.core.errors import CorruptRunError, InputError
from worldloom.storage.frames import index_frames
from worldloom.storage.loader.cache import memory_cache
from worldloom.storage.loader.catalogue import Piece
from worldloom.storage.loader.groups import GroupReader, group_count, group_rows
from worldloom.storage.log import Log
from worldloom.storage.loss_masks import MASK_COLUMNS, loss_mask
from worldloom.storage.records import Shard
from worldloom.storage.tables import TABLES

Row = dict[str, Any]
Decoder = Callable[[bytes], Any]
# Given a run, a block, a scene and a state: the camera, depth and object ids of the state's image.
GeometrySource = Callable[[Log, str, str, str], Row | None]

# What the Loader offers, and the table that has one row for each.
STORED_AS = {
    "samples": "samples",
    "trajectories": "trajectories",
    "instances": "instances",
    "episodes": "episodes",
    "transitions": "edges",
}
_ADDED_COLUMNS = {
    "episodes": ["images", "steps"],
    "edges": ["frame", "next_frame", "state", "next_state"],
}
# Each with the column of the node whose view it describes.
GEOMETRY_COLUMNS = {
    "episodes": {"geometry": "start"},
    "edges": {"geometry": "source", "next_geometry": "target"},
}
_INDEX_MEMORY = 256 << 20
_INDEX = pa.schema({"key": pa.string(), "shard": pa.int32(), "group": pa.int32()})


def columns_of(table: str) -> list[str]:
    return [*TABLES[table].names, *_ADDED_COLUMNS.get(table, [])]


class RowReader:
    def __init__(
        self,
        groups: GroupReader,
        columns: Sequence[str] | None,
        geometry: GeometrySource | None = None,
    ) -> None:
        self._groups, self._columns, self._geometry = groups, columns, geometry
        self._indexes = memory_cache(_INDEX_MEMORY, attrgetter("nbytes"))

    def read(self, piece: Piece, rows: np.ndarray) -> list[Row]:
        log, shard, rows = piece.log, piece.shard, piece.rows[rows]
        if shard.table == "samples" and "loss_mask" in (self._columns or MASK_COLUMNS):
            return self._masked_samples(shard, rows)
        if shard.table not in _ADDED_COLUMNS:
            return self._groups.take(shard, rows, self._columns).to_pylist()
        records = self._groups.take(shard, rows, None).to_pylist()
        columns = self._columns or columns_of(shard.table)
        if not set(columns).isdisjoint(_ADDED_COLUMNS[shard.table]):
            join = self._join_steps if shard.table == "episodes" else self._join_nodes
            join(log, shard, records)
        if self._geometry:
            self._defer_geometry(log, shard, records, self._geometry)
            columns = [*columns, *GEOMETRY_COLUMNS[shard.table]]
        return [{name: row[name] for name in columns} for row in records]

    def _masked_samples(self, shard: Shard, rows: np.ndarray) -> list[Row]:
        extra = [name for name in MASK_COLUMNS if self._columns and name not in self._columns]
        columns = self._columns and [*self._columns, *extra]
        samples = self._groups.take(shard, rows, columns).to_pylist()
        for sample in samples:
            sample["loss_mask"] = loss_mask(sample)
            for name in extra:
                del sample[name]
        return samples

    def _join_steps(self, log: Log, shard: Shard, episodes: list[Row]) -> None:
        # A run that starts from others may hold several rounds with the same number.
        shards = [
            steps
            for steps in log.shards("steps", shard.block)
            if (steps.root, steps.round) == (shard.root, shard.round)
        ]
        turns: dict[str, dict[int, Row]] = defaultdict(dict)
        for step in self._find(shards, "episode", {row["episode"] for row in episodes}):
            turns[step["episode"]][step["turn"]] = step
        for row in episodes:
            row["steps"] = [dict(step) for _, step in sorted(turns[row["episode"]].items())]
        shown = [part for row in episodes for part in (row, *row["steps"])]
        frames = self._frames(log, shard, {f for part in shown for f in part["frames"] or ()})
        for part in shown:
            part["images"] = [_image(frame, frames) for frame in part["frames"] or ()]

    def _join_nodes(self, log: Log, shard: Shard, edges: list[Row]) -> None:
        wanted = {row[end] for row in edges for end in ("source", "target")}
        nodes: dict[str, Row] = {}
        for node in self._find(log.shards("nodes", shard.block), "node", wanted):
            if node["frame"] or node["node"] not in nodes:  # only one source may have shown it
                nodes[node["node"]] = node
        _require("node", wanted - nodes.keys(), shard)
        frames = self._frames(log, shard, {node["frame"] for node in nodes.values()} - {None})
        for row in edges:
            for prefix, node in (("", nodes[row["source"]]), ("next_", nodes[row["target"]])):
                row[f"{prefix}state"] = node["state"]
                row[f"{prefix}frame"] = node["frame"] and _image(node["frame"], frames)

    def _defer_geometry(
        self, log: Log, shard: Shard, rows: list[Row], source: GeometrySource
    ) -> None:
        """Depth maps are large, so `render_geometry` makes them only when a row is due."""
        ends = GEOMETRY_COLUMNS[shard.table].items()
        places = [(row, column, row["scene"], row[end]) for row in rows for column, end in ends]
        places += [
            (step, "geometry", row["scene"], step["target"])
            for row in rows
            for step in row.get("steps", ())
        ]
        wanted = {node for *_, node in places if node}
        nodes = self._find(log.shards("nodes", shard.block), "node", wanted)
        states = {node["node"]: node["state"] for node in nodes}
        for part, column, scene, node in places:
            state = states.get(node)  # in mid-round, new nodes are in no graph yet
            part[column] = state and functools.partial(source, log, shard.block, scene, state)

    def _frames(self, log: Log, shard: Shard, wanted: set[str]) -> dict[str, bytes]:
        shards, stored_indexes = (log.shards(t, shard.block) for t in ("frames", "frame_index"))
        frame_rows = self._find(
            shards, "frame", wanted, lambda: self._frame_index(shards, stored_indexes)
        )
        frames = {row["frame"]: row["bytes"] for row in frame_rows}
        _require("frame", wanted - frames.keys(), shard)
        return frames

    def _find(
        self,
        shards: list[Shard],
        column: str,
        keys: set[str],
        make_index: Callable[[], pa.Table] | None = None,
    ) -> Iterator[Row]:
        """The rows that have one of some keys. An index tells which row groups to read."""
        if not keys or not shards:
            return
        name = tuple(shard.sha256 for shard in shards)
        index = self._indexes(name, make_index or (lambda: self._scan(shards, column)))
        wanted = pa.array(keys, pa.string())
        hits = index.filter(pc.is_in(index["key"], wanted))
        for shard, group in sorted(
            set(zip(hits["shard"].to_pylist(), hits["group"].to_pylist(), strict=True))
        ):
            rows = self._groups.read(shards[shard], group)
            yield from rows.filter(pc.is_in(rows[column], wanted)).to_pylist()

    def _scan(self, shards: list[Shard], column: str) -> pa.Table:
        parts = []
        for number, shard in enumerate(shards):
            for group, rows in enumerate(self._whole(shard, [column])):
                keys = pc.unique(rows[column])
                places = [np.full(len(keys), number), np.full(len(keys), group)]
                parts.append(pa.table([keys, *places], schema=_INDEX))
        return pa.concat_tables(parts)

    def _frame_index(self, shards: list[Shard], stored_indexes: Iterable[Shard]) -> pa.Table:
        """The run's own index, and one made now for the frames of a round that is under way."""
        parts = [rows for index in stored_indexes for rows in self._whole(index)]
        covered = {path for rows in parts for path in pc.unique(rows["shard"]).to_pylist()}
        index = pa.concat_tables([*parts, index_frames(s for s in shards if s.path not in covered)])
        paths = pa.array([shard.path for shard in shards])
        index = index.filter(pc.is_in(index["shard"], paths))
        numbers = pc.index_in(index["shard"], paths).to_numpy()
        groups = index["row"].to_numpy() // np.array([group_rows(s) for s in shards])[numbers]
        return pa.table([index["frame"], numbers, groups], schema=_INDEX)

    def _whole(self, shard: Shard, columns: list[str] | None = None) -> Iterator[pa.Table]:
        return (self._groups.read(shard, group, columns) for group in range(group_count(shard)))


def _image(frame: str, frames: dict[str, bytes]) -> Row:
    return {"bytes": frames[frame], "path": frame}


def _require(what: str, missing: set[str], shard: Shard) -> None:
    if missing:
        raise CorruptRunError(
            f"shard {shard.url} names {what} {min(missing)}, which is in no shard"
        )


def decode_images(row: Row, decode: Decoder) -> None:
    """Replace each of a row's images with what the decoder makes of its bytes."""
    if row.get("images"):
        row["images"] = [decode(image["bytes"]) for image in row["images"]]
    for name in ("frame", "next_frame"):
        if row.get(name):
            row[name] = decode(row[name]["bytes"])
    for step in row.get("steps", ()):
        decode_images(step, decode)


def render_geometry(row: Row) -> None:
    """Fill in the geometry that `RowReader` has deferred."""
    for part in (row, *row.get("steps", ())):
        for name in GEOMETRY_COLUMNS["edges"]:
            if part.get(name):
                part[name] = part[name]()


def decode_to_array(data: bytes) -> np.ndarray:
    """(height, width, 3) uint8 pixels, the same with and without simplejpeg, which is faster."""
    if data.startswith(b"\xff\xd8") and (decode_jpeg := _jpeg_decoder()):
        return decode_jpeg(data, strict=False)
    try:
        from PIL import Image
    except ImportError as error:
        raise InputError("decoding images needs Pillow; run: pip install pillow") from error
    image = Image.open(io.BytesIO(data), formats=["JPEG", "PNG"])
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))


@functools.cache
def _jpeg_decoder() -> Callable[..., np.ndarray] | None:
    """libjpeg-turbo, writing straight into the array. A reader-only install may lack it."""
    spec = importlib.util.find_spec("simplejpeg")
    return importlib.import_module("simplejpeg").decode_jpeg if spec else None
