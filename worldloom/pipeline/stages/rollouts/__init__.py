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
from worldloom.pipeline.stages.rollouts.recorder import Planned, Recorder
from worldloom.pipeline.stages.rollouts.sequential import play_in_order
from worldloom.render.cache import RenderCache
from worldloom.storage.shards import ShardWriter

__all__ = ["Planned", "play"]

# Bytes of pictures to keep: those of one episode, and of hundreds at once.
_FEW_PICTURES, _MANY_PICTURES = 8 << 20, 1 << 30


def play(
    agent: Agent,
    planned: Iterable[Planned],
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
    at_once = ConcurrentRunner(slots, deadline) if slots else None
    render_cache = (
        RenderCache(_MANY_PICTURES, at_once.delegate) if at_once else RenderCache(_FEW_PICTURES)
    )
    recorder = Recorder(agent, scenes, index, writer, render_cache, stage, finished)
    rollouts, budget = map(recorder.rollout, planned), turns or math.inf
    if at_once:
        with sharing(Fraction(slots or 1, agent.slots or 1)):  # which holds its judges back too
            at_once.play(rollouts, recorder, budget)
    else:
        play_in_order(rollouts, recorder, budget, deadline)
    return recorder.counts
