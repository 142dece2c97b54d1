"""What the ranks of a job tell each other. With one rank, nothing."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import torch
import torch.distributed as dist

T = TypeVar("T")


class Ranks:
    def __init__(self, rank: int, count: int, device: str) -> None:
        self.rank, self.count, self.device = rank, count, torch.device(device)

    def sum(self, values: Sequence[float]) -> list[float]:
        return self._reduced(values, "SUM")

    def max(self, value: float) -> float:
        return self._reduced([value], "MAX")[0]

    def gather(self, value: T) -> list[T]:
        if self.count == 1:
            return [value]
        gathered: list[Any] = [None] * self.count
        dist.all_gather_object(gathered, value)
        return gathered

    def average(self, tensors: Iterable[torch.Tensor]) -> None:
        """In place."""
        if self.count > 1:
            for work in [dist.all_reduce(t.div_(self.count), async_op=True) for t in tensors]:
                work.wait()

    def _reduced(self, values: Sequence[float], operation: str) -> list[float]:
        tensor = torch.tensor(values, dtype=torch.float64, device=self.device)
        if self.count > 1:
            dist.all_reduce(tensor, getattr(dist.ReduceOp, operation))
        return tensor.tolist()
