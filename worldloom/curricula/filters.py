"""Keeping the groups whose rewards hold a signal: those whose rollouts disagree."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from worldloom.core.plugins import Plugin
from worldloom.core.seeds import stable_id
from worldloom.core.settings import Count, Positive, refusal
from worldloom.curricula.decisions import Decision

Proportion = Annotated[float, Field(gt=0, le=1)]
_ROUNDING = 1e-9  # always relative, so that the rewards' unit counts for nothing


class GroupFilter(Plugin):
    """Selects the rollout groups to train on, by a statistic of their rewards.

    Subclass it and implement `how_many`.
    """

    statistic: Literal["std", "variance", "mean", "sum"] = "std"
    """A group's score, from its episodes' rewards. `std` divides by n - 1, and `variance` by n."""
    components: Annotated[list[str], Field(min_length=1)] | None = None
    """The parts of the reward that count, as `steps.rewards` names them. By default all."""
    zeros: bool = False
    """Whether a group that scores 0 may be kept."""
    keep: Literal["largest", "smallest"] = "largest"
    """Which scores come first."""
    rescale: Literal["none", "linear", "sqrt"] = "none"
    """Multiplies the advantages by the share of groups kept, or by its root."""
    refill: Annotated[int, Field(ge=0, le=100)] = 0
    """How often a round may roll out further groups, as many as the filter leaves it short of."""

    @abstractmethod
    def how_many(self, ranked: np.ndarray, groups: int) -> int:
        """How many candidates to keep, given their scores in order. There is at least one."""

    def score(self, rewards: Sequence[float]) -> float:
        values = np.sort(np.asarray(rewards, float))  # so that their order cannot move a last digit
        noise = _ROUNDING * np.abs(values).max()
        if self.statistic in ("mean", "sum"):
            total = values.sum() if abs(values.sum()) > noise else 0.0
            return float(total if self.statistic == "sum" else total / len(values))
        if values[-1] - values[0] <= noise:
            return 0.0
        return float(values.std(ddof=1) if self.statistic == "std" else values.var())

    def kept(self, scores: Sequence[float]) -> list[int]:
        """The positions of the groups to keep. Of equal scores, the first wins."""
        values = np.asarray(scores, float)
        # Scores that differ only by rounding are tied, whichever way another unit would round them.
        coarse = np.round(values / (np.abs(values).max(initial=0) or 1) / _ROUNDING)
        order = np.argsort(-coarse if self.keep == "largest" else coarse, kind="stable")
        order = order if self.zeros else order[values[order] != 0]
        count = self.how_many(values[order], len(values)) if len(order) else 0
        return sorted(order[:count].tolist())

    def scale(self, kept_share: float) -> float:
        return {"none": 1.0, "linear": kept_share, "sqrt": math.sqrt(kept_share)}[self.rescale]


class TopP(GroupFilter):
    """The fewest groups that hold a share `p` of all groups' weight."""

    p: Proportion = 0.9
    """The part of all groups' weight that the kept ones hold."""
    weighting: Literal["linear", "softmax"] = "linear"
    """A group's weight is its score, or the softmax of the scores."""
    slack: Annotated[float, Field(ge=0)] = 0.0
    """Taken off the linear target, in the score's unit. RAGEN-2 has 0.01."""
    temperature: Positive | None = None
    """Of the softmax, in the score's unit. By default the scores' mean size; RAGEN-2 has 1."""

    @model_validator(mode="after")
    def _keys_fit(self) -> Self:
        unused = "temperature" if self.weighting == "linear" else "slack"
        if getattr(self, unused):
            raise refusal(f"does nothing with `weighting: {self.weighting}`", unused)
        return self

    def how_many(self, ranked: np.ndarray, groups: int) -> int:
        if self.p == 1 or not (self.slack or self.weighting == "softmax" or ranked.any()):
            return len(ranked)
        weights = ranked
        if self.weighting == "softmax":
            temperature = self.temperature or np.abs(ranked).mean() or 1.0
            weights = np.exp(-np.abs(ranked - ranked[0]) / temperature)
        target = self.p * weights.sum() - self.slack
        return int(np.argmax(weights.cumsum() >= target * (1 - _ROUNDING))) + 1 if target > 0 else 0


class TopK(GroupFilter):
    """The best groups, as a share of all or as a count; at least one."""

    share: Proportion | None = None
    """The part of the groups that is kept."""
    count: Count | None = None
    """How many groups are kept, in place of `share`."""

    @model_validator(mode="after")
    def _one_size(self) -> Self:
        if (self.share is None) == (self.count is None):
            raise refusal("give either `share: 0.25` or `count: 8`")
        return self

    def how_many(self, ranked: np.ndarray, groups: int) -> int:
        return self.count or max(1, math.floor((self.share or 0) * groups * (1 + _ROUNDING)))


class MinP(GroupFilter):
    """The groups that score at least `p` times the best score."""

    p: Proportion = 0.5
    """The part of the best score that a group must reach."""

    def how_many(self, ranked: np.ndarray, groups: int) -> int:
        noise = _ROUNDING * abs(ranked[0])
        if self.keep == "largest":
            return int((ranked >= self.p * ranked[0] - noise).sum())
        return int((ranked * self.p <= ranked[0] + noise).sum())


class Filtered(NamedTuple):
    scales: dict[str, float]  # the groups kept, each with the factor for its advantages
    decisions: list[Decision]
    metrics: dict[str, float]


FILTER_METRICS = ("kept_groups", "kept_share", "reward_std")


def apply_filter(
    group_filter: GroupFilter, round: int, rewards: Mapping[str, Mapping[str, Sequence[float]]]
) -> Filtered:
    """Given rewards by environment and group. Environments pay in different units, so each is
    filtered apart."""
    scales: dict[str, float] = {}
    decisions, spreads, spread = [], [], TopP()
    for environment, by_group in sorted(rewards.items()):
        groups = sorted(by_group, key=lambda group: stable_id(round, group))  # settles ties fairly
        scores = [group_filter.score(by_group[group]) for group in groups]
        kept, zeros = group_filter.kept(scores), scores.count(0)
        scale = group_filter.scale(len(kept) / len(groups))
        scales |= {groups[position]: scale for position in kept}
        spreads += [spread.score(by_group[group]) for group in groups]
        evidence = {"groups": len(groups), "kept": len(kept), "zeros": zeros, "scale": scale}
        source = " + ".join(group_filter.components or ["reward"])
        ranking = f"{group_filter.kind} by the {group_filter.statistic} of {source}"
        reason = f"{ranking}, which is 0 in {zeros:,}"
        if kept:
            edge = (min if group_filter.keep == "largest" else max)(scores[i] for i in kept)
            evidence["threshold"] = edge
            reason += f"; the last kept has {edge:.3g}"
        choice = f"keep {len(kept):,} of {len(groups):,} groups"
        decisions.append(Decision(round, "filter", choice, reason, evidence, environment or None))
    count = max(len(spreads), 1)
    metrics = (len(scales), len(scales) / count, math.fsum(spreads) / count)
    return Filtered(scales, decisions, dict(zip(FILTER_METRICS, metrics, strict=True)))
