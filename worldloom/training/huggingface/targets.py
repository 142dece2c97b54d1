"""What an episode's tokens are trained towards. It is fixed before the round's first step."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from worldloom.core.settings import Json
from worldloom.curricula.advantages import bilevel_gae, token_gae, turn_gae, whiten
from worldloom.training.huggingface.settings import HuggingFace

# Arrays with an entry for each sampled token, by name: `old` and `reference` log-probabilities,
# `advantages`, and for a critic `values`, `returns` and `valued`, which is 1 where those count.
Columns = dict[str, np.ndarray]


class EpisodeReturn(NamedTuple):
    """Of one episode."""

    lengths: Sequence[int]  # of its replies
    rewards: Sequence[float]
    advantage: float  # within its group
    scale: float

    @classmethod
    def of(cls, trajectory: Json) -> "EpisodeReturn":
        turns = trajectory["turns"]
        lengths = [turn["stop"] - turn["start"] for turn in turns]
        rewards = [turn["reward"] for turn in turns]
        return cls(lengths, rewards, trajectory["advantage"], trajectory["scale"])


def add_advantages(
    episodes: Mapping[str, Columns], outcomes: Mapping[str, EpisodeReturn], settings: HuggingFace
) -> None:
    """PPO's are whitened over the whole round, so they do not depend on its batches."""
    ids = sorted(episodes)
    if settings.update == "grpo":
        for id in ids:
            episodes[id]["advantages"] = np.full_like(episodes[id]["old"], outcomes[id].advantage)
        return
    for id in ids:
        episodes[id] |= _estimate(episodes[id], outcomes[id], settings)
    advantages, counted = (
        np.concatenate([episodes[id][name] for id in ids]) for name in ("advantages", "valued")
    )
    if counted.sum() > 1:
        advantages = whiten(advantages, counted)
    bounds = np.cumsum([len(episodes[id]["old"]) for id in ids])
    for id, own in zip(ids, np.split(advantages, bounds), strict=False):
        episodes[id]["advantages"] = outcomes[id].scale * own


def _estimate(columns: Columns, outcome: EpisodeReturn, settings: HuggingFace) -> Columns:
    values, lam = columns["values"], settings.lam
    every, ends = np.ones(len(values), bool), np.zeros(len(values), bool)
    ends[np.cumsum(outcome.lengths) - 1] = True
    rewards = -settings.kl * (columns["old"] - columns["reference"]).astype(float)
    if settings.advantages == "token":
        rewards[-1] += sum(outcome.rewards)
        estimate = token_gae(rewards, values, every, gamma=settings.gamma_token, lam=lam)
    elif settings.advantages == "turn":
        rewards[ends] += outcome.rewards
        estimate = turn_gae(rewards, values, every, ends, gamma=settings.gamma_turn, lam=lam)
    else:
        rewards[ends] += outcome.rewards
        discounts = {"gamma_turn": settings.gamma_turn, "gamma_token": settings.gamma_token}
        estimate = bilevel_gae(rewards, values, every, ends, **discounts, lam=lam)
    return estimate._asdict() | {"valued": ends if settings.advantages == "turn" else every}
