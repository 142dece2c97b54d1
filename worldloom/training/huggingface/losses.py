"""Each token's loss, and the figures that are logged beside it."""

from collections.abc import Mapping

import torch

from worldloom.training.huggingface.networks import Scores
from worldloom.training.huggingface.settings import HuggingFace


def policy_terms(
    scores: Scores, targets: Mapping[str, torch.Tensor], settings: HuggingFace
) -> dict[str, torch.Tensor]:
    if settings.update == "supervised":
        return {"loss": -scores.logprobs, "entropy": scores.entropies}
    ratio, advantages = (scores.logprobs - targets["old"]).exp(), targets["advantages"]
    held = ratio.clamp(1 - settings.clip, 1 + (settings.clip_high or settings.clip))
    terms = {
        "loss": -torch.minimum(ratio * advantages, held * advantages),
        "entropy": scores.entropies,
        "clipped": (held * advantages < ratio * advantages).float(),
    }
    if settings.entropy:
        terms["loss"] = terms["loss"] - settings.entropy * scores.entropies
    if settings.kl:
        gap = targets["reference"] - scores.logprobs
        terms["kl"] = gap.exp() - gap - 1  # an unbiased estimate that is never negative
        if settings.update == "grpo":  # PPO has it in its rewards
            terms["loss"] = terms["loss"] + settings.kl * terms["kl"]
    return terms


def value_losses(values: torch.Tensor, targets: Mapping[str, torch.Tensor]) -> torch.Tensor:
    return 0.5 * (values - targets["returns"]).square() * targets["valued"]
