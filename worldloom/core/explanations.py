"""Reasons that a simulator gives, as claims that can be stored and checked."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from worldloom.core.settings import Json


class Claim(NamedTuple):
    """One step of written reasoning: what it asserts, and the sentence that says so."""

    relation: str  # such as "blocked"
    values: Json
    text: str


class Explains(ABC):
    """For a scene with `Dynamics`: it gives reasons, for datasets with `reasoning: true`.

    Implement `why_outcome`, and override `why_chosen` for dialogues. Both must be deterministic,
    and should argue only from what the state's observation shows.
    """

    @abstractmethod
    def why_outcome(self, state: str, action: str) -> Sequence[Claim]:
        """Why an action has its likeliest outcome."""

    def why_chosen(self, state: str, plan: Sequence[str], instance: Json) -> Sequence[Claim]:
        """Why it is right to start on `plan`, a good list of actions from here to the goal."""
        return ()


def listed(parts: Sequence[str]) -> str:
    """As in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def counted(count: float, noun: str) -> str:
    """As in "1 cell" and "2 cells", for a noun with a regular plural."""
    return f"{count:g} {noun}{'' if count == 1 else 's'}"
