"""A few samples of each dataset."""

from worldloom.core.seeds import content_hash
from worldloom.core.settings import Json
from worldloom.report.selection import Focus, grouped, in_turns, rows_at, spread
from worldloom.report.space import Space, clipped
from worldloom.storage.log import Log
from worldloom.storage.records import Shard

_EACH = 6  # of one dataset in one environment
_LABELS = ("id", "dataset", "kind", "environment", "scene", "split", "round", "labelled_by")


def gather_samples(log: Log, focus: Focus, space: Space, ceiling: int) -> list[Json]:
    if focus.episode:
        return []
    groups = grouped(focus.shards(log, "samples"), lambda s: (s.dataset, s.environment))
    samples = []
    for shard, position in in_turns(_places(shards, focus) for shards in groups):
        [row] = rows_at(shard, [position])
        pictures = [(content_hash(image["bytes"]), image["bytes"]) for image in row["images"] or ()]
        sample = {label: row[label] for label in _LABELS} | {
            "messages": [m | {"content": clipped(m["content"])} for m in row["messages"]],
            "frames": [frame for frame, _ in pictures],
            "answer": clipped(row["answer"]),
        }
        if space.admit(sample, pictures, ceiling=ceiling):
            samples.append(sample)
    return samples


def _places(shards: list[Shard], focus: Focus) -> list[tuple[Shard, int]]:
    """Rows from across the shards, train first."""
    shards = spread(sorted(shards, key=lambda shard: shard.split != "train"), _EACH)
    rows = ([(shard, row) for row in spread(focus.positions(shard), _EACH)] for shard in shards)
    return in_turns(rows)[:_EACH]
