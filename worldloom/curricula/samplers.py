"""Choosing the instances that a round plays."""

from abc import abstractmethod

import numpy as np

from worldloom.core.plugins import Plugin


class TaskSampler(Plugin):
    @abstractmethod
    def draw(self, count: int, instances: int, rng: np.random.Generator) -> np.ndarray:
        """`count` positions among `instances` instances."""


class Uniform(TaskSampler):
    """Every instance has the same chance, and none comes twice before all have come once."""

    def draw(self, count: int, instances: int, rng: np.random.Generator) -> np.ndarray:
        passes, rest = divmod(count, instances)
        whole = [rng.permutation(instances) for _ in range(passes)]
        return np.concatenate([*whole, rng.choice(instances, rest, replace=False)])
