"""Given two views, write the actions that join them."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

from worldloom.agents.replies import format_actions
from worldloom.core.observations import Message
from worldloom.supervision.dataset import require
from worldloom.supervision.graph_dataset import Evidence, GraphDataset, check_path
from worldloom.supervision.sampling import Lengths, PathSampler
from worldloom.supervision.scene_data import SceneData
from worldloom.supervision.templates import question


class ActionSequence(GraphDataset):
    """Given two views, write the actions that join them. The label is one of the shortest lists."""

    needs_distances: ClassVar[bool] = True
    required_fields: ClassVar[Sequence[str]] = ("start", "target")
    wordings: ClassVar[Sequence[str]] = (
        "{map}\nYou start here:\n{start}\nYou want to end here:\n{target}\n"
        "Give the fewest actions that take you there.",
        "{map}\nThe first view:\n{start}\nThe second view:\n{target}\n"
        "Which actions lead from the first to the second, with no detour?",
        "{map}\nBefore:\n{start}\nAfter:\n{target}\n"
        "Write a shortest list of actions that explains the change.",
        "{map}\nYou see this:\n{start}\nand want to see this:\n{target}\nWhat is the quickest way?",
    )

    length: Lengths = Lengths()

    def draw(self, sampler: PathSampler) -> Iterator[Evidence]:
        for path in sampler.by_length(self.length.all, sampler.path):
            yield Evidence(*path, format_actions(path.actions))

    def check(self, evidence: Evidence, scene_data: SceneData) -> None:
        path = check_path(evidence, scene_data)
        require(evidence.answer == format_actions(path.actions), "its answer is not its path")

    def write(self, evidence: Evidence, scene_data: SceneData, template: str) -> list[Message]:
        return question(
            evidence,
            scene_data,
            template,
            reply=evidence.answer,
            example=format_actions(["FIRST", "SECOND", "..."]),
            start=scene_data.show(evidence.source),
            target=scene_data.show(evidence.target),
        )
