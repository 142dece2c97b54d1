"""The recipe's `reasoning` section."""

from collections.abc import Sequence
from typing import Annotated, ClassVar

from pydantic import Field

from worldloom.core.abilities import HasFacts
from worldloom.core.environment import Generator
from worldloom.core.representations import Representation
from worldloom.core.settings import Count, Settings
from worldloom.models import AnyModel
from worldloom.supervision.dataset import Dataset
from worldloom.supervision.graph_dataset import GraphDataset
from worldloom.supervision.reasoning.case import SUFFIX


class Reasoning(Settings):
    """Has a model reason its way to the known answers of train samples, which makes new ones."""

    metric_names: ClassVar[tuple[str, ...]] = ("reasoning_kept",)

    model: AnyModel
    """The writer. It must see, if the samples have images."""
    datasets: Annotated[list[str], Field(min_length=1)] | None = None
    """By name. By default all that pose one question."""
    samples: Count | None = None
    """The most of each dataset's samples to write for, each time. By default all."""
    attempts: Count = 2
    """A sample is dropped once this many reasonings have failed their check."""
    least_claims: Annotated[int, Field(ge=0)] = 1
    """Reasoning with fewer claims that can be checked fails. Only at 0 is any written in
    environments that have no facts."""
    representation: Representation = "natural"
    """How its observations and predictions are written."""
    every: Count = 1
    """Written in every n-th round, for the samples since the last time."""

    def covers(self, generator: Generator) -> bool:
        return generator.can(HasFacts) or not self.least_claims

    def chooses(self, dataset: Dataset) -> bool:
        return dataset.name in self.datasets if self.datasets else poses_one_question(dataset)

    def made_from(self, datasets: Sequence[Dataset]) -> list[Dataset]:
        """The datasets that it adds, as far as a trainer needs to know them."""
        return [d.model_copy(update={"name": d.name + SUFFIX}) for d in datasets if self.chooses(d)]


def poses_one_question(dataset: Dataset) -> bool:
    return isinstance(dataset, GraphDataset) and not dataset.is_dialogue
