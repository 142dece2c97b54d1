"""Shorter prompts for the same questions, since a CPU pays for each token."""

from collections.abc import Iterable, Iterator

from worldloom.core.settings import Json
from worldloom.pipeline.recipe.stages import Stage


class DropSystemMessage(Stage):
    """For questions that need neither the camera's height nor its field of view."""

    def process(self, rows: Iterator[Json]) -> Iterable[Json]:
        return (row | {"messages": row["messages"][1:], "loss_from": 0} for row in rows)
