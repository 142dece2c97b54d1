"""Reasoning that the simulator writes: claims that lead from what is shown to the answer."""

from worldloom.supervision.explanations.dataset import Explained, reasoning_of

__all__ = ["Explained", "reasoning_of"]
