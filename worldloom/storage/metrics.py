"""Rows of the `metrics` table."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from worldloom.storage.records import Shard
from worldloom.storage.shards import ShardWriter


class Metric(NamedTuple):
    name: str
    value: float
    low: float | None = None  # with `high`, a 95% interval
    high: float | None = None
    count: int | None = None  # type: ignore[assignment]  # of what it is an average over
    environment: str | None = None  # None for all together
    split: str | None = None
    policy: str | None = None
    condition: Mapping[str, Any] | None = None  # what it was measured under, such as a horizon
    step: int | None = None  # of the optimiser, within the round


def write_metrics(root: str, stage: str, round: int, metrics: Iterable[Metric]) -> list[Shard]:
    writer = ShardWriter(root, None, round)
    for metric in metrics:
        condition = json.dumps(metric.condition, sort_keys=True) if metric.condition else None
        labels = {"stage": stage, "round": round, "condition": condition}
        writer.add("metrics", metric._asdict() | labels)
    return writer.close()
