"""A few samples of each dataset."""

import json

from worldloom.core.seeds import content_hash
from worldloom.core.settings import Json
from worldloom.report.budget import SizeBudget, clipped
from worldloom.report.selection import Focus, grouped, interleave, rows_at, spread
from worldloom.storage.log import Log
from worldloom.storage.loss_masks import target_positions
from worldloom.storage.records import Shard

_SAMPLES_EACH = 6  # of one dataset in one environment
_LABELS = ("id", "dataset", "kind", "environment", "scene", "split", "round", "labelled_by")


def gather_samples(log: Log, focus: Focus, budget: SizeBudget, ceiling: int) -> list[Json]:
    if focus.episode:
        return []
    groups = grouped(focus.shards(log, "samples"), lambda s: (s.dataset, s.environment))
    samples = []
    for shard, position in interleave(_pick_rows(shards, focus) for shards in groups):
        [row] = rows_at(shard, [position])
        images = [(content_hash(image["bytes"]), image["bytes"]) for image in row["images"] or ()]
        sample = {label: row[label] for label in _LABELS} | {
            "messages": [m | {"content": clipped(m["content"])} for m in row["messages"]],
            "targets": target_positions(row),
            "tools": clipped("\n".join(map(_tool_line, json.loads(row["tools"] or "[]")))),
            "frames": [frame for frame, _ in images],
            "answer": clipped(row["answer"]),
        }
        if budget.admit(sample, images, ceiling=ceiling):
            samples.append(sample)
    return samples


def _tool_line(tool: Json) -> str:
    function = tool["function"]
    arguments = ", ".join(function["parameters"]["properties"])
    return f"{function['name']}({arguments}): {function['description']}"


def _pick_rows(shards: list[Shard], focus: Focus) -> list[tuple[Shard, int]]:
    """Rows from across the shards, train first."""
    shards = spread(sorted(shards, key=lambda shard: shard.split != "train"), _SAMPLES_EACH)
    rows = (
        [(shard, row) for row in spread(focus.positions(shard), _SAMPLES_EACH)] for shard in shards
    )
    return interleave(rows)[:_SAMPLES_EACH]
