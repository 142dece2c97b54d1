"""Given two views, write the actions that join them."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

from worldloom.agents.replies import format_actions
from worldloom.core.observations import Message
from worldloom.supervision.dataset import require
from worldloom.supervision.evidence import Evidence
from worldloom.supervision.explanations import reasoning_of
from worldloom.supervision.graph_dataset import check_path
from worldloom.supervision.sampling import Lengths, PathSampler
from worldloom.supervision.scene_data import SceneData
from worldloom.supervision.templates import question
from worldloom.supervision.views.base import ViewQuestion


class ActionSequence(ViewQuestion):
    """Given two views, write the actions that join them. The label is one of the shortest lists."""

    needs_distances: ClassVar[bool] = True
    required_fields: ClassVar[Sequence[str]] = ("start", "target")
    wordings: ClassVar[Sequence[str]] = (
        "{map}\nYou start here:\n{start}\nYou want to end here:\n{target}\n"
        "Get there in as few actions as you can.",
        "{map}\nThe first view:\n{start}\nThe second view:\n{target}\n"
        "What leads from the first to the second, with no detour?",
        "{map}\nBefore:\n{start}\nAfter:\n{target}\n"
        "Write a shortest list of actions that explains the change.",
        "{map}\nYou see this:\n{start}\nand want to see this:\n{target}\nWhat is the quickest way?",
        "{map}\nYour goal is this view:\n{target}\nYour present view is this:\n{start}\n"
        "Plan a shortest path to the goal.",
        "{map}\nAn agent saw this:\n{start}\nand later this:\n{target}\n"
        "It wasted no action. What did it do?",
        "{map}\nInitial observation:\n{start}\nFinal observation:\n{target}\n"
        "Give a minimal action sequence that connects them.",
        "{map}\nI am looking at this:\n{start}\nI need to be looking at this:\n{target}\n"
        "Tell me the shortest route.",
        "{map}\nHere is where a shortest path ends:\n{target}\nHere is where it begins:\n{start}\n"
        "Write the path.",
        "{map}\nCompare the two views.\nEarlier:\n{start}\nLater:\n{target}\n"
        "Reproduce the change in the fewest actions.",
        "{map}\nTurn this view:\n{start}\ninto this one:\n{target}\n"
        "Use no more actions than you need.",
        "{map}\nFrom:\n{start}\nTo:\n{target}\nGive a most direct route.",
        "{map}\nEvery action costs one point. You are here:\n{start}\n"
        "How do you reach this at the least cost?\n{target}",
        "{map}\nTo arrive at this view:\n{target}\nwhen you begin at this one:\n{start}\n"
        "what is the least that you must do?",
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
            reasoning=reasoning_of(evidence),
            start=scene_data.show(evidence.source),
            target=scene_data.show(evidence.target),
        )
