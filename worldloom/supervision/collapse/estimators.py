"""In-batch mutual information between contexts and reasoning, under its published names.

Each sample of reasoning is scored after every context of the batch. Reasoning that depends on its
input is likelier after its own context than after the mixture of all.
"""

import math
from collections.abc import Hashable, Mapping, Sequence

import numpy as np

TOP_K = (2, 4, 8)


class Scores:
    """`logprobs[sample][column]` holds a log-probability for each of the sample's tokens.

    Columns with equal `prompts` count as one for retrieval.
    """

    def __init__(
        self,
        logprobs: Sequence[Sequence[Sequence[float]]],
        own_columns: Sequence[int],
        prompts: Sequence[Hashable],
    ) -> None:
        self.own_columns = list(own_columns)
        self.columns = len(prompts)
        self.by_sequence = np.array([[math.fsum(cell) for cell in row] for row in logprobs])
        self.by_token = self.by_sequence / [[max(len(cell), 1) for cell in r] for r in logprobs]
        self._is_own = np.array([[p == prompts[own] for p in prompts] for own in own_columns])

    def matched(self, scores: np.ndarray) -> np.ndarray:
        return scores[np.arange(len(scores)), self.own_columns]

    def marginal(self, scores: np.ndarray) -> np.ndarray:
        return np.logaddexp.reduce(scores, axis=1) - math.log(self.columns)

    def retrieved(self, k: int = 1) -> np.ndarray:
        """Whether each sample's own prompt is among its k likeliest. Ties go to the first."""
        best = np.argsort(-self.by_token, axis=1, kind="stable")[:, :k]
        return np.asarray(np.take_along_axis(self._is_own, best, axis=1).any(axis=1))

    def chance(self, k: int = 1) -> float:
        return min(1.0, min(k, self.columns) * float(self._is_own.mean()))


def estimate(
    scores: Scores, before: Mapping[str, float] | None = None, eps: float = 1e-3, decay: float = 0.9
) -> dict[str, float]:
    """All the published metrics. `before` is the last result, for the moving averages."""
    if scores.columns < 2:
        return {}
    metrics = {"mi_upper_bound": math.log(scores.columns)}
    for scale, matrix in (("", scores.by_token), ("_seq", scores.by_sequence)):
        matched, marginal = scores.matched(matrix), scores.marginal(matrix)
        information, spread = float(np.mean(matched - marginal)), float(marginal.std())
        average = (before or {}).get(f"marginal_std_ema{scale}", spread)
        average = decay * average + (1 - decay) * spread
        metrics |= {
            f"mi{scale}_estimate": information,
            f"conditional_entropy{scale}_est": -float(matched.mean()),
            f"reasoning_entropy{scale}_est": -float(marginal.mean()),
            f"marginal_std{scale}": spread,
            f"marginal_std_ema{scale}": average,
            f"mi_zscore{scale}": information / (spread + eps),
            f"mi_zscore_ema{scale}": information / (average + eps),
        }
    metrics["matched_log_prob_mean"] = -metrics["conditional_entropy_est"]
    metrics["marginal_log_prob_mean"] = -metrics["reasoning_entropy_est"]
    for k in (1, *TOP_K):
        at, accuracy = f"@{k}" * (k > 1), float(scores.retrieved(k).mean())
        metrics |= {
            f"retrieval_accuracy{at}": accuracy,
            f"retrieval_chance_level{at}": scores.chance(k),
            f"retrieval_above_chance{at}": accuracy - scores.chance(k),
        }
    return metrics
