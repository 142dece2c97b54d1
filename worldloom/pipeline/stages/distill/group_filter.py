"""Which of a round's groups pass the curriculum's filter. It needs them all at once."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from worldloom.curricula.decisions import Decision
from worldloom.curricula.filters import apply_filter
from worldloom.pipeline.stages.decisions import with_decisions
from worldloom.storage.records import Manifest, Shard
from worldloom.storage.shards import read_columns

if TYPE_CHECKING:
    from worldloom.pipeline.stages.context import StageContext


class Passed(NamedTuple):
    scales: dict[str, float] | None  # each group kept, with its advantages' factor; None for all
    root: str = ""
    decisions: Sequence[Decision] = ()
    metrics: dict[str, float] = {}

    def recorded(self, manifest: Manifest) -> Manifest:
        measured = manifest.model_copy(update={"metrics": manifest.metrics | self.metrics})
        return with_decisions(measured, self.root, self.decisions)


def filter_groups(context: "StageContext", shards: Iterable[Shard]) -> Passed:
    """Given the shards of their episodes. An episode that ended in a fault is in no score."""
    chosen, log = context.recipe.curriculum.filter, context.log
    if chosen is None:
        return Passed(None)
    episodes = list(dict.fromkeys(shard for shard in shards if shard.table == "episodes"))
    rows = read_columns("episodes", episodes, ["episode", "environment", "group", "reward"])
    paid: dict[str, list[float]] = defaultdict(list)
    if chosen.components:
        places = {(shard.root, shard.block, shard.round) for shard in episodes}
        steps = [s for s in log.shards("steps") if (s.root, s.block, s.round) in places]
        for step in read_columns("steps", steps, ["episode", "rewards"]).to_pylist():
            parts = step["rewards"] or ()
            paid[step["episode"]] += [value for name, value in parts if name in chosen.components]
    rewards: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row in rows.to_pylist():
        if row["reward"] is not None:
            reward = math.fsum(paid[row["episode"]]) if chosen.components else row["reward"]
            rewards[row["environment"]][row["group"]].append(reward)
    scales, decisions, metrics = apply_filter(chosen, context.round, rewards)
    return Passed(scales, log.url, decisions, metrics)
