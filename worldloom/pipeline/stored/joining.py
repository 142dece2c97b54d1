"""What keeps runs from being joined, by a recipe's `from` or by a copy."""

from collections import Counter
from collections.abc import Sequence

from worldloom.core.environment import PLAY_KEYS
from worldloom.core.settings import Json
from worldloom.storage.log import Log
from worldloom.storage.shards import read_columns, read_table
from worldloom.storage.splits import SAME_SPLITS, conflict_among


def overlap_problem(runs: Sequence[Log]) -> str | None:
    """Runs may share scenes, but only as the same blocks and in the same splits."""
    if conflict := conflict_among(runs):
        return f"{conflict}; {SAME_SPLITS}"
    blocks: dict[str, str] = {}
    for shard in (shard for run in runs for shard in run.shards("scenes")):
        for scene in read_table("scenes", [shard], ["scene"])["scene"].to_pylist():
            if blocks.setdefault(scene, shard.block) != shard.block:
                return f"scene {scene} is in several runs, whose `scenes` settings differ"
    shared = Counter(block for run in runs for block in run.blocks)
    for block in (block for block, count in shared.items() if count > 1):
        # Equal shards count once. A copy has other shards for the same episodes.
        shards = {s.path: s for run in runs for s in run.shards("episodes", block)}
        episodes = read_columns("episodes", [*shards.values()], ["episode"])["episode"]
        if len(episodes.unique()) < len(episodes):
            return "several runs hold the same episodes, as a run and its copy do; leave one out"
    return None


def differing_world_key(first: Json, second: Json) -> str | None:
    """A key in which two environments' settings differ so that their graphs would not fit."""
    shared = (key for key in first if key in second and key not in PLAY_KEYS)
    return next((key for key in shared if first[key] != second[key]), None)
