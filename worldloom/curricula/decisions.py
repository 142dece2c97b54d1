"""What a curriculum chose, and why."""

from collections.abc import Mapping
from typing import Literal, NamedTuple


class Decision(NamedTuple):
    """A row of the `decisions` table."""

    round: int
    kind: Literal["stage", "horizon", "tasks", "filter", "stop"]
    choice: str
    reason: str
    evidence: Mapping[str, float] = {}
    environment: str | None = None
    difficulty: str | None = None
