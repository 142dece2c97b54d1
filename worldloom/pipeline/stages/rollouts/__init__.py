"""Playing a task's episodes and writing them down, whatever happens in them."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from fractions import Fraction

from worldloom.agents import Agent
from worldloom.core.environment import Scene
from worldloom.core.settings import Json
from worldloom.graphs.index import BlockIndex
from worldloom.models.sharing import sharing
from worldloom.pipeline.recipe.stages import EXPLORE
from worldloom.pipeline.stages.rollouts.concurrent import ConcurrentRunner
from worldloom.pipeline.stages.rollouts.recorder import PlannedEpisode, Recorder
from worldloom.pipeline.stages.rollouts.sequential import run_sequentially
from worldloom.render.cache import RenderCache
from worldloom.storage.shards import ShardWriter

__all__ = ["PlannedEpisode", "roll_out"]

# Bytes of images to keep: those of one episode, and of hundreds at once.
_SEQUENTIAL_CACHE_BYTES, _CONCURRENT_CACHE_BYTES = 8 << 20, 1 << 30


def roll_out(
    agent: Agent,
    planned: Iterable[PlannedEpisode],
    scenes: Callable[[str], Scene],
    index: BlockIndex,
    writer: ShardWriter,
    *,
    deadline: float,
    slots: int | None = None,
    turns: int | None = None,
    stage: str = EXPLORE.name,
    finished: Callable[[Json], None] | None = None,
) -> Counter[str]:
    """Play episodes until they, or a budget of `turns`, run out. Returns the task's counts.

    With `slots`, that many are played at once. Rows are written, and each episode's is passed to
    `finished`, in the planned order either way. A fault ends its episode alone, which keeps its
    turns so far and has no reward.
    """
    concurrent = ConcurrentRunner(slots, deadline) if slots else None
    render_cache = (
        RenderCache(_CONCURRENT_CACHE_BYTES, concurrent.delegate)
        if concurrent
        else RenderCache(_SEQUENTIAL_CACHE_BYTES)
    )
    recorder = Recorder(agent, scenes, index, writer, render_cache, stage, finished)
    rollouts, budget = map(recorder.rollout, planned), turns or math.inf
    if concurrent:
        with sharing(Fraction(slots or 1, agent.slots or 1)):  # which holds its judges back too
            concurrent.run(rollouts, recorder, budget)
    else:
        run_sequentially(rollouts, recorder, budget, deadline)
    return recorder.counts
