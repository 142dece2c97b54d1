"""A pass over a round's episodes with the weights that training starts from, before any step.

Probabilities are taken anew, since a server's differ a little from the trainer's own.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from safetensors.numpy import load_file, save_file

from worldloom.core.settings import Json
from worldloom.curricula.advantages import bilevel_gae, token_gae, turn_gae, whiten
from worldloom.training.huggingface.examples import Example
from worldloom.training.huggingface.learner import Learner
from worldloom.training.huggingface.settings import HuggingFace
from worldloom.training.optimisation import Ranks

# Arrays with an entry for each sampled token, by name: `old` and `reference` log-probabilities, the
# `drift` of `old` from the rollout's, `advantages`, and for a critic `values`, `returns` and
# `valued`, which is 1 where those count.
Columns = dict[str, np.ndarray]


class EpisodeReturn(NamedTuple):
    """Of one episode."""

    lengths: Sequence[int]  # of its replies
    rewards: Sequence[float]
    advantages: np.ndarray  # of its sampled tokens: within its group, with any per-turn credit
    scale: float

    @classmethod
    def of(cls, trajectory: Json) -> "EpisodeReturn":
        turns = trajectory["turns"]
        lengths = [turn["stop"] - turn["start"] for turn in turns]
        rewards = [turn["reward"] for turn in turns]
        advantages = np.array(trajectory["advantages"], np.float32)[np.array(trajectory["mask"])]
        return cls(lengths, rewards, advantages, trajectory["scale"])


def add_advantages(
    episodes: Mapping[str, Columns], outcomes: Mapping[str, EpisodeReturn], settings: HuggingFace
) -> None:
    """PPO's are whitened over the whole round, so they do not depend on its batches."""
    ids = sorted(episodes)
    if settings.update == "grpo":
        for id in ids:
            episodes[id]["advantages"] = outcomes[id].advantages
        return
    for id in ids:
        episodes[id] |= _estimate(episodes[id], outcomes[id], settings)
    advantages, counted = (
        np.concatenate([episodes[id][name] for id in ids]) for name in ("advantages", "valued")
    )
    if counted.sum() > 1:
        advantages = whiten(advantages, counted)
    bounds = np.cumsum([len(episodes[id]["old"]) for id in ids])
    for id, per_episode in zip(ids, np.split(advantages, bounds), strict=False):
        episodes[id]["advantages"] = outcomes[id].scale * per_episode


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


class ScoringPass:
    """Each rank scores its own rows, and then has those of all, whichever it is given later."""

    def __init__(self, batches: Callable[[], Iterable[list[Example]]], ranks: Ranks) -> None:
        self.episodes: dict[str, Columns] = defaultdict(dict)
        self.outcomes: dict[str, EpisodeReturn] = {}
        self._batches, self._ranks = batches, ranks

    def add_reference(self, reference: Learner) -> None:
        self._share({e.row["id"]: {"reference": s[0]} for e, s in self._scored(reference)})

    def add_values(self, critic: Learner) -> None:
        self._share({e.row["id"]: {"values": values} for e, [values] in self._scored(critic)})

    def add_policy(self, policy: Learner) -> float | None:
        """Returns how far the recorded log-probabilities are from the policy's, on average."""
        by_episode, outcomes, gap, count = {}, {}, 0.0, 0
        for (row, _), (logprobs, _, plain) in self._scored(policy):
            gaps = plain - np.array(row["logprobs"], float)[np.array(row["mask"])]
            # Agents record probabilities at a temperature of 1, and sample at their own.
            drift = np.nan_to_num(gaps) / policy.scorer.temperature
            by_episode[row["id"]] = {"old": logprobs, "drift": drift}
            outcomes[row["id"]] = EpisodeReturn.of(row)
            gap, count = gap + np.nansum(np.abs(gaps)), count + np.isfinite(gaps).sum()
        self._share(by_episode)
        for part in self._ranks.gather(outcomes):
            self.outcomes |= part
        for columns in self.episodes.values():
            columns.setdefault("reference", columns["old"])
        total, tokens = self._ranks.sum([gap, count])
        return total / tokens if tokens else None

    def targets(self, settings: HuggingFace) -> dict[str, Columns]:
        """All columns by episode, with the advantages added."""
        if self.episodes:
            add_advantages(self.episodes, self.outcomes, settings)
        return self.episodes

    def _scored(self, learner: Learner) -> Iterator[tuple[Example, np.ndarray]]:
        """Each example, with a row for each of the learner's outputs."""
        for examples in self._batches():
            contexts = [context for example in examples for context in example.contexts]
            with torch.no_grad():
                parts = [_stacked(learner.score(batch)) for batch in learner.passes(contexts)]
            sizes = [sum(len(c.positions) for c in example.contexts) for example in examples]
            per_episode = np.split(np.hstack(parts), np.cumsum(sizes), axis=1) if examples else []
            yield from zip(examples, per_episode, strict=False)

    def _share(self, by_episode: dict[str, Columns]) -> None:
        for part in self._ranks.gather(by_episode):
            for id, columns in part.items():
                self.episodes[id] |= columns


def save_targets(episodes: Mapping[str, Columns], file: Path) -> None:
    flat = {f"{id}/{name}": a for id, columns in episodes.items() for name, a in columns.items()}
    save_file({key: np.array(array, np.float32) for key, array in flat.items()}, file)


def load_targets(file: Path) -> dict[str, Columns]:
    episodes: dict[str, Columns] = defaultdict(dict)
    for key, array in load_file(file).items():
        id, _, name = key.partition("/")
        episodes[id][name] = array
    return episodes


def _stacked(scores: Any) -> np.ndarray:
    return (torch.stack(scores) if isinstance(scores, tuple) else scores[None]).cpu().numpy()
