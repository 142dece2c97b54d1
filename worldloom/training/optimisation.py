"""What the built-in trainers share: reductions over ranks, the clipped loss, optimiser state."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from safetensors.torch import load_file
from torch import Tensor
from torch.optim import Optimizer

from worldloom.training.job import Job

T = TypeVar("T")

IMPORTANCE_CAP = 2.0  # bounds the variance that stale rollouts add


class Ranks:
    """Collective operations, which every rank must call. With one rank they send nothing."""

    def __init__(self, job: Job) -> None:
        self.rank, self.count, self.device = job.rank, job.world_size, torch.device(job.device)

    def all_reduce(self, tensors: Iterable[Tensor]) -> None:
        """Replace each tensor, in place, with its sum over the ranks."""
        if self.count > 1:
            for work in [dist.all_reduce(tensor, async_op=True) for tensor in tensors]:
                work.wait()

    def sum(self, values: Sequence[float]) -> list[float]:
        totals = torch.tensor(values, dtype=torch.float64, device=self.device)
        self.all_reduce([totals])
        return totals.tolist()

    def max(self, value: float) -> float:
        largest = torch.tensor(value, dtype=torch.float64, device=self.device)
        if self.count > 1:
            dist.all_reduce(largest, dist.ReduceOp.MAX)
        return largest.item()

    def gather(self, value: T) -> list[T]:
        gathered: list[Any] = [value] * self.count
        if self.count > 1:
            dist.all_gather_object(gathered, value)
        return gathered


def clipped_policy_loss(
    log_ratios: Tensor, advantages: Tensor, clip: float, clip_high: float | None = None
) -> tuple[Tensor, Tensor]:
    """PPO's loss for each action, and whether the action was clipped.

    `log_ratios` are the new log-probabilities less those of the policy that training started from.
    """
    ratios = log_ratios.exp()
    clipped = ratios.clamp(1 - clip, 1 + (clip_high or clip)) * advantages
    return -torch.minimum(ratios * advantages, clipped), clipped < ratios * advantages


def importance_weights(log_ratios: Tensor) -> Tensor:
    """For stale rollouts: from the policy that made them to the one that training starts from."""
    return log_ratios.exp().clamp(max=IMPORTANCE_CAP)


def optimiser_state(optimiser: Optimizer, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Adam's moments and step counts, under keys of the form `WEIGHT/FIELD`."""
    states = {name: optimiser.state.get(weight, {}) for name, weight in weights.items()}
    return {f"{name}/{key}": t for name, state in states.items() for key, t in state.items()}


def copy_like(tensor: Tensor, weight: Tensor) -> Tensor:
    """A copy with a weight's device and memory layout, which fused Adam needs them to share."""
    return torch.empty_like(weight).copy_(tensor)


def load_optimiser_state(
    optimiser: Optimizer,
    weights: Mapping[str, Tensor],
    file: Path,
    place: Callable[[Tensor, Tensor], Tensor] = copy_like,
) -> None:
    """Restore a saved `optimiser_state`. A weight that the file lacks starts afresh."""
    for path, tensor in load_file(file).items():
        name, _, key = path.partition("/")
        if (weight := weights.get(name)) is None:
            continue
        if key == "step":  # which only fused Adam keeps on the weight's device
            device = weight.device if optimiser.defaults["fused"] else "cpu"
            optimiser.state[weight][key] = tensor.to(device, copy=True)
        else:
            optimiser.state[weight][key] = place(tensor, weight)
