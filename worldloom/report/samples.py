"""A few samples of each dataset and split, with the replies that models were scored on."""

import json
from collections.abc import Iterator, Sequence

from worldloom.core.seeds import content_hash
from worldloom.core.settings import Json
from worldloom.pipeline.stored.scores import REPLIES
from worldloom.report.budget import SizeBudget, clipped
from worldloom.report.listing import TABLES
from worldloom.report.selection import Focus, grouped, interleave, rows_at, rows_with, spread
from worldloom.storage.log import Log
from worldloom.storage.loss_masks import target_positions
from worldloom.storage.records import Shard

_SAMPLES_EACH = 4  # of one dataset, environment and split
_MOST_REPLIES = 20  # to one sample
_LABELS = ("id", "dataset", "kind", "environment", "scene", "split", "round")


def gather_samples(log: Log, focus: Focus, budget: SizeBudget, ceiling: int) -> list[Json]:
    shards = [shard for table in TABLES["samples"] for shard in focus.shards(log, table)]
    if focus.sample:
        rows = list(rows_with(shards, "id", [focus.sample]))
    else:
        groups = grouped(shards, lambda shard: (shard.dataset, shard.environment, shard.split))
        rows = interleave(_some_rows(group, focus) for group in groups)
    replies = list(rows_with(log.shards(REPLIES), "sample", [row["id"] for row in rows]))
    samples = []
    for row in rows:
        images = [(content_hash(image["bytes"]), image["bytes"]) for image in row["images"] or ()]
        sample = _describe(row, replies) | {"frames": [frame for frame, _ in images]}
        if budget.admit(sample, images, ceiling=ceiling, pixels=focus.pixels):
            samples.append(sample)
    return sorted(samples, key=lambda sample: sample["dataset"] or "")


def _describe(row: Json, replies: Sequence[Json]) -> Json:
    """A row of `samples`, or of `trajectories`, which has an episode in place of an answer."""
    scored = [reply for reply in replies if reply["sample"] == row["id"]][-_MOST_REPLIES:]
    measures = dict(row.get("measures") or ())
    return {label: row[label] for label in _LABELS} | {
        "messages": [m | {"content": clipped(m["content"])} for m in row["messages"]],
        "targets": target_positions(row),
        "tools": clipped("\n".join(map(_tool_line, json.loads(row["tools"] or "[]")))),
        "answer": clipped(row.get("answer")),
        "labelled_by": row.get("labelled_by"),
        "episode": json.loads(row["details"] or "{}").get("episode"),
        "measures": measures | {key: row[key] for key in ("reward", "advantage") if key in row},
        "replies": [reply | {"reply": clipped(reply["reply"], 2000)} for reply in scored],
    }


def _tool_line(tool: Json) -> str:
    function = tool["function"]
    arguments = ", ".join(function["parameters"]["properties"])
    return f"{function['name']}({arguments}): {function['description']}"


def _some_rows(shards: list[Shard], focus: Focus) -> Iterator[Json]:
    chosen = spread(shards, _SAMPLES_EACH)
    for shard in chosen:
        yield from rows_at(shard, spread(focus.positions(shard), _SAMPLES_EACH // len(chosen)))
