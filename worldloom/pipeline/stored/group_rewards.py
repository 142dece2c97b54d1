"""Reading the rewards by which a curriculum's filter judges groups."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

from worldloom.storage.records import Shard
from worldloom.storage.shards import read_columns


def group_rewards(
    episodes: Sequence[Shard], steps: Iterable[Shard], components: Sequence[str] | None
) -> dict[str, dict[str, list[float]]]:
    """By environment and group. Episodes with a fault have none. `steps` may hold others' too."""
    rows = read_columns("episodes", episodes, ["episode", "environment", "group", "reward"])
    parts: dict[str, list[float]] = defaultdict(list)
    if components:
        places = {(shard.root, shard.block, shard.round) for shard in episodes}
        own = [shard for shard in steps if (shard.root, shard.block, shard.round) in places]
        for step in read_columns("steps", own, ["episode", "rewards"]).to_pylist():
            parts[step["episode"]] += [v for name, v in step["rewards"] or () if name in components]
    rewards: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row in rows.to_pylist():
        if row["reward"] is not None:
            reward = math.fsum(parts[row["episode"]]) if components else row["reward"]
            rewards[row["environment"]][row["group"]].append(reward)
    return rewards
