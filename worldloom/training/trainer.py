"""The contract of a trainer."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from worldloom.agents import Agent
from worldloom.core.environment import Generator
from worldloom.core.plugins import Plugin
from worldloom.core.settings import Count
from worldloom.supervision import Dataset
from worldloom.training.job import Job


class Setting(NamedTuple):
    """The parts of a recipe that a trainer has to fit."""

    environments: Mapping[str, Generator]
    agents: Sequence[Agent]  # all that explore train scenes, in any round
    datasets: Sequence[Dataset]  # of any round


class Trainer(Plugin):
    every: Count = 1
    """Trains in every n-th round."""

    @abstractmethod
    def train(self, job: Job) -> None:
        """Runs on every rank. Rank 0 leaves the new weights in `job.output`.

        Leaving nothing there says that the round had nothing to learn from.
        """

    def check_installed(self) -> None:
        """Raise InputError if a library is missing, so that planning says so."""

    def obstacle(self, setting: Setting) -> str | None:
        """Why this trainer cannot work in a recipe, if it cannot."""
        return None
