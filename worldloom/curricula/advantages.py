"""Advantages: relative to a group (GRPO), or from a critic's values by token, by turn, or both.

The estimators take one trajectory, as arrays with an entry for each token. `mask` is true on the
policy's tokens, and only those take part: the token after a turn's last is the next turn's first.
`ends` is true on the last token of each turn. Turn ends are never guessed from the rewards, since
a turn may earn nothing.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from worldloom.core.errors import InputError


class AdvantageEstimate(NamedTuple):
    """Both are 0 off the policy's tokens."""

    advantages: np.ndarray
    returns: np.ndarray  # the critic's targets


def grpo(rewards: ArrayLike, *, normalise: bool = True) -> np.ndarray:
    """Each reward less its group's mean and, if `normalise`, over the group's standard deviation.

    A group of one has nothing to be compared with, and keeps its reward.
    """
    group = np.asarray(rewards, float)
    if len(group) < 2:
        return group
    if group.min() == group.max():  # the mean of equal numbers may be rounded off them
        return np.zeros_like(group)
    return (group - group.mean()) / (group.std(ddof=1) + 1e-6 if normalise else 1.0)


def token_gae(
    rewards: ArrayLike, values: ArrayLike, mask: ArrayLike, *, gamma: float = 1.0, lam: float = 1.0
) -> AdvantageEstimate:
    """Ordinary GAE over the policy's tokens."""
    reward, value, acted = _arrays(rewards, values, mask)
    advantages = np.zeros_like(value)
    advantages[acted] = _gae(reward[acted], value[acted], gamma, lam)
    return AdvantageEstimate(advantages, np.where(acted, advantages + value, 0.0))


def turn_gae(
    rewards: ArrayLike,
    values: ArrayLike,
    mask: ArrayLike,
    ends: ArrayLike,
    *,
    gamma: float = 1.0,
    lam: float = 1.0,
) -> AdvantageEstimate:
    """GAE over turn ends, which alone have returns. A turn's tokens share its advantage."""
    reward, value, acted, last = _arrays(rewards, values, mask, ends)
    by_turn = _gae(reward[last], value[last], gamma, lam)
    turn_of = np.cumsum(last) - last
    advantages = np.where(acted, np.append(by_turn, 0.0)[turn_of], 0.0)
    return AdvantageEstimate(advantages, np.where(last, advantages + value, 0.0))


def bilevel_gae(
    rewards: ArrayLike,
    values: ArrayLike,
    mask: ArrayLike,
    ends: ArrayLike,
    *,
    gamma_turn: float = 0.95,
    gamma_token: float = 1.0,
    lam: float = 1.0,
) -> AdvantageEstimate:
    """GAE over turn ends, and then back from each end through the tokens of its turn."""
    reward, value, acted, last = _arrays(rewards, values, mask, ends)
    if acted.any() and not last[np.flatnonzero(acted)[-1]]:
        raise InputError("policy tokens follow the last turn end")
    # With its turn's return as its reward, an end token gets the turn's advantage.
    reward = np.where(
        last, turn_gae(reward, value, acted, last, gamma=gamma_turn, lam=lam)[1], reward
    )
    advantages = np.zeros_like(value)
    for turn in np.split(np.flatnonzero(acted), np.flatnonzero(last[acted]) + 1):
        advantages[turn] = _gae(reward[turn], value[turn], gamma_token, lam)
    return AdvantageEstimate(advantages, np.where(acted, advantages + value, 0.0))


def whiten(advantages: ArrayLike, mask: ArrayLike) -> np.ndarray:
    """Shifted and scaled to a mean of 0 and a variance of 1 where `mask` is true."""
    values = np.asarray(advantages, float)
    counted = values[np.asarray(mask, bool)]
    if len(counted) < 2:
        raise InputError("whitening needs at least two masked positions")
    return (values - counted.mean()) / np.sqrt(counted.var(ddof=1) + 1e-8)


def _gae(rewards: np.ndarray, values: np.ndarray, gamma: float, lam: float) -> np.ndarray:
    """Nothing is worth anything after the last step, even in an episode that was cut short."""
    advantages = rewards + gamma * np.append(values[1:], 0.0)[: len(values)] - values
    for step in reversed(range(len(advantages) - 1)):
        advantages[step] += gamma * lam * advantages[step + 1]
    return advantages


def _arrays(rewards: ArrayLike, values: ArrayLike, *masks: ArrayLike) -> list[np.ndarray]:
    arrays = [np.asarray(rewards, float), np.asarray(values, float)]
    arrays += [np.asarray(mask, bool) for mask in masks]
    shapes = [array.shape for array in arrays]
    if len(set(shapes)) > 1 or len(shapes[0]) != 1:
        raise InputError(f"give one trajectory, as flat arrays of one length, not {shapes}")
    if (arrays[-1] & ~arrays[2]).any():
        raise InputError("a turn must end on a token of the policy")
    return arrays
