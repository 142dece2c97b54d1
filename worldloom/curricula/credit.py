"""Per-turn credit within a group of rollouts, which is added to each episode's advantage."""

import statistics
from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import closing
from typing import Literal, NamedTuple

from worldloom.core.abilities import HasExpert
from worldloom.core.environment import Environment, is_answer
from worldloom.curricula.advantages import grpo

CreditKind = Literal["episode", "state", "graph", "dynamics"]
# Before an episode's first turn and after each: the actions to success, or None with no known path.
Distances = Sequence[int | None]

DISCOUNT = 0.95  # GiGPO's


class Rollout(NamedTuple):
    """One episode, turn by turn."""

    states: Sequence[Hashable]  # before the first turn and after each
    actions: Sequence[Sequence[str]]
    rewards: Sequence[float]
    success: bool


def same_state_credit(group: Sequence[Rollout]) -> list[list[float]]:
    """GiGPO: a turn's discounted return, standardised among the group's turns in the same state."""
    returns: dict[Hashable, dict[tuple[int, int], float]] = defaultdict(dict)
    for number, rollout in enumerate(group):
        later = 0.0
        for turn in reversed(range(len(rollout.rewards))):
            later = rollout.rewards[turn] + DISCOUNT * later
            returns[rollout.states[turn]][number, turn] = later
    credits = [[0.0] * len(rollout.rewards) for rollout in group]
    for of_state in (turns for turns in returns.values() if len(turns) > 1):
        for (number, turn), credit in zip(of_state, grpo([*of_state.values()]), strict=True):
            credits[number][turn] = float(credit)
    return credits


def progress_credit(group: Sequence[Rollout], distances: Sequence[Distances]) -> list[list[float]]:
    """How much nearer to success each turn came, from -1 to 1, standardised over the group.

    Leaving the states with a known path counts as -1. A turn that starts outside them gets none.
    """
    progress = [
        [_progress(rollout, own, turn) for turn in range(len(rollout.actions))]
        for rollout, own in zip(group, distances, strict=True)
    ]
    known = [value for turns in progress for value in turns if value is not None]
    mean, spread = (statistics.fmean(known), statistics.pstdev(known)) if known else (0, 0)
    return [
        [(value - mean) / spread if spread and value is not None else 0.0 for value in turns]
        for turns in progress
    ]


def _progress(rollout: Rollout, distances: Distances, turn: int) -> float | None:
    before, after, actions = distances[turn], distances[turn + 1], rollout.actions[turn]
    if actions and is_answer(actions[-1]):
        return 1.0 if rollout.success else -1.0
    if before is None:
        return None
    return -1.0 if after is None else max(-1.0, min((before - after) / max(len(actions), 1), 1.0))


def expert_distances(environment: Environment, rollout: Rollout) -> Distances:
    """By a replay in a new environment, which this closes. Agents have no such knowledge."""
    assert isinstance(environment, HasExpert)
    with closing(environment):
        distances = [len(environment.expert_actions()) or None]
        for actions in rollout.actions:
            outcomes = [environment.step(action) for action in actions]
            if outcomes and outcomes[-1].ended:
                distances.append(0 if outcomes[-1].success else None)
            else:
                distances.append(len(environment.expert_actions()) or None)
    return distances
