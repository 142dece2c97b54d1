"""The losses of a stack of examples. All are sums, so that workers' parts simply add up."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from worldloom.training.optimisation import clipped_policy_loss, importance_weights
from worldloom.training.small.examples import Example, Sequences, Stack
from worldloom.training.small.networks import Network, Prediction
from worldloom.training.small.trainer import Auxiliary, PolicyGradient, Update

_POSE_SLACK = 0.3  # in actions; larger errors count linearly, as views may have nothing in common


def compute_metrics(
    network: Network, stack: Stack, update: Update, weights: Auxiliary, start: Network | None = None
) -> dict[str, Tensor]:
    """Those of METRICS that apply. `loss` is the one to minimise.

    `start` is the network as this round's training found it, if an older one made the rollouts.
    """
    device = network.head.weight.device
    prediction = _predict(network, stack, paint=bool(weights.state or weights.transition))
    actions = torch.tensor([example.action for example in stack.examples], device=device)
    logprobs = prediction.logits.log_softmax(1)
    metrics = {"entropy": -(logprobs.exp() * logprobs).sum()}
    if isinstance(update, PolicyGradient):
        taken = logprobs.gather(1, actions[:, None])[:, 0]
        steps = [(example.step.logprob, example.step.advantage) for example in stack.examples]
        old, advantages = taken.new_tensor(steps).T
        if start is not None:
            with torch.no_grad():
                own = _predict(start, stack).logits.log_softmax(1).gather(1, actions[:, None])[:, 0]
            metrics["logprob_gap"] = (own - old).abs().sum()
            old, advantages = own, advantages * importance_weights(own - old)
        metrics["policy_loss"] = clipped_policy_loss(taken - old, advantages, update.clip)[0].sum()
        loss = metrics["policy_loss"] - update.entropy * metrics["entropy"]
    else:
        width = logprobs.shape[1]
        counts = [np.bincount(e.correct_actions, minlength=width) for e in stack.examples]
        targets = torch.from_numpy(np.stack(counts)).to(logprobs)
        metrics["accuracy"] = targets.gather(1, logprobs.argmax(1, True)).count_nonzero()
        loss = metrics["action_loss"] = -(logprobs * targets / targets.sum(1, True)).sum()
    for name, auxiliary_loss in _auxiliary(prediction, actions, stack.examples, weights).items():
        metrics[f"{name}_loss"] = auxiliary_loss
        loss = loss + getattr(weights, name) * auxiliary_loss
    return metrics | {"loss": loss}


def _predict(network: Network, stack: Stack, paint: bool = False) -> Prediction:
    device = network.head.weight.device
    if network.layout.sense == "window":
        windows, previous, places = (
            torch.from_numpy(a).to(device) for a in Sequences.of(stack.examples)
        )
        logits = network.recall(windows, previous)[0][places[0], places[1]]
        return Prediction(logits, logits[:, :0], None)
    features = network.encode(torch.from_numpy(stack.inputs).to(device))
    goal = None if stack.goal is None else features[stack.goal]
    return network(features[stack.now], goal, paint)


def _auxiliary(
    prediction: Prediction, actions: Tensor, examples: Sequence[Example], weights: Auxiliary
) -> dict[str, Tensor]:
    def against(
        predicted: Tensor,
        target_of: Callable[[Example], np.ndarray | None],
        errors: Callable[[Tensor, Tensor], Tensor],
    ) -> Tensor:
        """Summed over the examples that have a target, and averaged over its first axis."""
        targets = {i: t for i, e in enumerate(examples) if (t := target_of(e)) is not None}
        if not targets:
            return predicted.new_zeros(())
        wanted = torch.from_numpy(np.stack([*targets.values()])).to(predicted)
        return errors(predicted[[*targets]], wanted) / wanted.shape[1]

    losses = {}
    if weights.pose and prediction.offsets.shape[1]:
        losses["pose"] = against(prediction.offsets, Example.offset, _distance)
    if prediction.things is not None and weights.state:
        losses["state"] = against(prediction.things[:, 0], Example.things_now, _cross_entropy)
    if prediction.things is not None and weights.transition:
        after = prediction.things[torch.arange(len(actions)), 1 + actions]
        losses["transition"] = against(after, Example.things_next, _cross_entropy)
    return losses


def _distance(predicted: Tensor, wanted: Tensor) -> Tensor:
    return functional.smooth_l1_loss(predicted, wanted, reduction="sum", beta=_POSE_SLACK)


def _cross_entropy(logits: Tensor, probabilities: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, probabilities, reduction="sum")
