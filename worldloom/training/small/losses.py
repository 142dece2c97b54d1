"""The losses of a stack of examples. All are sums, so that workers' parts simply add up."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from worldloom.training.small.examples import Example, Stack
from worldloom.training.small.networks import Guess, Network
from worldloom.training.small.trainer import Auxiliary, PolicyGradient, Update

FIGURES = (
    *("loss", "action_loss", "policy_loss", "pose_loss", "state_loss", "transition_loss"),
    *("accuracy", "entropy"),
)
_POSE_SLACK = 0.3  # in actions; larger errors count linearly, as views may have nothing in common


def measure(
    network: Network, stack: Stack, update: Update, weights: Auxiliary
) -> dict[str, Tensor]:
    """Those of FIGURES that apply. `loss` is the one to minimise."""
    device = network.head.weight.device
    features = network.see(torch.from_numpy(stack.glimpses).to(device))
    goal = None if stack.goal is None else features[stack.goal]
    guess = network(features[stack.now], goal, paint=bool(weights.state or weights.transition))
    actions = torch.tensor([example.action for example in stack.examples], device=device)
    logprobs = guess.logits.log_softmax(1)
    figures = {"entropy": -(logprobs.exp() * logprobs).sum()}
    if isinstance(update, PolicyGradient):
        taken = logprobs.gather(1, actions[:, None])[:, 0]
        figures["policy_loss"] = _clipped(taken, stack.examples, update.clip)
        loss = figures["policy_loss"] - update.entropy * figures["entropy"]
    else:
        counts = [np.bincount(e.right_actions, minlength=logprobs.shape[1]) for e in stack.examples]
        wanted = torch.from_numpy(np.stack(counts)).to(logprobs)
        figures["accuracy"] = wanted.gather(1, logprobs.argmax(1, True)).count_nonzero()
        loss = figures["action_loss"] = -(logprobs * wanted / wanted.sum(1, True)).sum()
    for name, found in _auxiliary(guess, actions, stack.examples, weights).items():
        figures[f"{name}_loss"] = found
        loss = loss + getattr(weights, name) * found
    return figures | {"loss": loss}


def _clipped(taken: Tensor, examples: Sequence[Example], clip: float) -> Tensor:
    played, advantages = taken.new_tensor([(e.stop.logprob, e.stop.advantage) for e in examples]).T
    ratios = (taken - played).exp()
    return -torch.minimum(ratios * advantages, ratios.clamp(1 - clip, 1 + clip) * advantages).sum()


def _auxiliary(
    guess: Guess, actions: Tensor, examples: Sequence[Example], weights: Auxiliary
) -> dict[str, Tensor]:
    def against(
        guessed: Tensor,
        target_of: Callable[[Example], np.ndarray | None],
        errors: Callable[[Tensor, Tensor], Tensor],
    ) -> Tensor:
        """Summed over the examples that have a target, and averaged over its first axis."""
        targets = {i: t for i, e in enumerate(examples) if (t := target_of(e)) is not None}
        if not targets:
            return guessed.new_zeros(())
        wanted = torch.from_numpy(np.stack([*targets.values()])).to(guessed)
        return errors(guessed[[*targets]], wanted) / wanted.shape[1]

    found = {}
    if weights.pose and guess.offsets.shape[1]:
        found["pose"] = against(guess.offsets, Example.offset, _distance)
    if guess.things is not None and weights.state:
        found["state"] = against(guess.things[:, 0], Example.things_now, _surprise)
    if guess.things is not None and weights.transition:
        after = guess.things[torch.arange(len(actions)), 1 + actions]
        found["transition"] = against(after, Example.things_next, _surprise)
    return found


def _distance(guessed: Tensor, wanted: Tensor) -> Tensor:
    return functional.smooth_l1_loss(guessed, wanted, reduction="sum", beta=_POSE_SLACK)


def _surprise(logits: Tensor, chances: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, chances, reduction="sum")
