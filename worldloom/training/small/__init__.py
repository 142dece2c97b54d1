"""A compact policy for images and boards, which learns in CPU minutes.

`senses` turns what a task shows into arrays for the `networks`, which the `agent` plays with. The
`trainer` plans `lessons`; `fitting` reads their rows as `trails`, and minimises the `losses`.
"""

from worldloom.training.small.agent import SmallAgent
from worldloom.training.small.trainer import SmallTrainer

__all__ = ["SmallAgent", "SmallTrainer"]
