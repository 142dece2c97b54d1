"""The ids and labels of all of a run's episodes, samples and scenes, for search and look-up."""

import functools

import pyarrow as pa
import pyarrow.compute as pc

from worldloom.core.settings import Json, Settings
from worldloom.storage.log import Log
from worldloom.storage.shards import read_columns

PAGE_ROWS = 50
TABLES = {
    "episodes": ("episodes", "evaluation_episodes"),
    "samples": ("samples", "trajectories"),
    "scenes": ("scenes",),
}
_COLUMNS = {
    "episodes": [
        "episode",
        "scene",
        "environment",
        "split",
        "round",
        "turns",
        "success",
        "stop_reason",
    ],
    "samples": ["id", "scene", "environment", "split", "round", "dataset"],
    "scenes": ["scene", "name", "environment", "split"],
}
_FILTERS = ("dataset", "environment", "split", "round", "outcome")


class Query(Settings):
    """What a list is narrowed to."""

    text: str = ""
    """A part of the row's id, or of its scene's."""
    start: int = 0
    dataset: str = ""
    environment: str = ""
    split: str = ""
    round: str = ""
    outcome: str = ""


def outcome_of(episode: Json) -> str:
    if episode["success"] is None:
        return str(episode["stop_reason"])
    return "success" if episode["success"] else "failure"


class Listing:
    """Reads the label columns of a kind of row when it is first asked for, and keeps them."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._labels = functools.cache(self._read)

    def find(self, kind: str, id: str) -> Json | None:
        """The row's labels, with the `table` and `block` that hold it."""
        rows = self._labels(kind).filter(pc.field("id") == id)
        return next(iter(rows.slice(0, 1).to_pylist()), None)

    def search(self, kind: str, query: Query) -> Json:
        """One page of the rows that pass, their `total`, and each filter's `choices`."""
        rows = self._labels(kind)
        filters = [name for name in _FILTERS if name in rows.column_names]
        choices = {name: sorted(rows[name].unique().drop_null().to_pylist()) for name in filters}
        for name in filters:
            if wanted := getattr(query, name):
                rows = rows.filter(pc.field(name).cast(pa.string()) == wanted)
        if query.text:
            id, scene = (
                pc.match_substring(pc.field(name), query.text, ignore_case=True)
                for name in ("id", "scene")
            )
            rows = rows.filter(id | scene)
        page = rows.slice(max(query.start, 0), PAGE_ROWS).to_pylist()
        return {"rows": page, "total": len(rows), "choices": choices}

    def _read(self, kind: str) -> pa.Table:
        rows = pa.concat_tables(self._read_table(table, _COLUMNS[kind]) for table in TABLES[kind])
        if "id" not in rows.column_names:
            rows = rows.append_column("id", rows[_COLUMNS[kind][0]])
        if kind == "episodes":
            judged = pc.if_else(rows["success"], "success", "failure")
            rows = rows.append_column("outcome", pc.coalesce(judged, rows["stop_reason"]))
        return rows

    def _read_table(self, table: str, columns: list[str]) -> pa.Table:
        shards = self._log.shards(table)
        rows = read_columns(table, shards, columns)
        blocks = [pa.repeat(shard.block, shard.rows) for shard in shards]
        rows = rows.append_column("block", pa.chunked_array(blocks, pa.string()))
        return rows.append_column("table", pa.repeat(table, len(rows)))
