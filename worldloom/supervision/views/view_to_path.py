"""Given two views, choose the actions that join them."""

from collections.abc import Hashable, Iterator, Sequence
from typing import ClassVar, Literal

from worldloom.agents.replies import format_actions
from worldloom.core.observations import Message
from worldloom.supervision.dataset import require
from worldloom.supervision.evidence import Evidence, Path
from worldloom.supervision.explanations import reasoning_of
from worldloom.supervision.graph_dataset import check_path, split_options
from worldloom.supervision.rivals import Rivals, miss
from worldloom.supervision.sampling import LETTERS, Lengths, PathSampler
from worldloom.supervision.scene_data import SceneData
from worldloom.supervision.templates import list_options, question
from worldloom.supervision.views.base import ViewQuestion, path_choices


class ViewToPath(ViewQuestion):
    """Given two views, choose the actions that join them."""

    allows_stochastic: ClassVar[bool] = True
    required_fields: ClassVar[Sequence[str]] = ("start", "target", "options")
    wordings: ClassVar[Sequence[str]] = (
        "{map}\nYou start here:\n{start}\nYou end here:\n{target}\nWhat did you do?\n{options}",
        "{map}\nThe first view:\n{start}\nThe second view:\n{target}\n"
        "Which option leads from the first to the second?\n{options}",
        "{map}\nBefore:\n{start}\nAfter:\n{target}\n"
        "Pick the option that explains the change.\n{options}",
        "{map}\nYou see this:\n{start}\nand want to see this:\n{target}\n"
        "What should you do?\n{options}",
        "{map}\nYour goal is this view:\n{target}\nYour present view is this:\n{start}\n"
        "Which option reaches the goal?\n{options}",
        "{map}\nAn agent saw this:\n{start}\nand a moment later this:\n{target}\n"
        "What did it do in between?\n{options}",
        "{map}\nInitial observation:\n{start}\nFinal observation:\n{target}\n"
        "Select the input that connects them.\n{options}",
        "{map}\nI was looking at this:\n{start}\nNow I am looking at this:\n{target}\n"
        "How did I get here?\n{options}",
        "{map}\nHere is where a path ends:\n{target}\nHere is where it began:\n{start}\n"
        "Which path was it?\n{options}",
        "{map}\nCompare the two views.\nEarlier:\n{start}\nLater:\n{target}\n"
        "Which option accounts for the difference?\n{options}",
        "{map}\nOnly one plan below turns this view:\n{start}\ninto this one:\n{target}\n"
        "Which plan?\n{options}",
        "{map}\nFrom:\n{start}\nTo:\n{target}\nChoose the route.\n{options}",
        "{map}\nA log records this observation:\n{start}\nand then this one:\n{target}\n"
        "Which entry is missing between them?\n{options}",
        "{map}\nTo arrive at this view:\n{target}\nwhen you begin at this one:\n{start}\n"
        "which option would you follow?\n{options}",
    )

    length: Lengths = Lengths()
    distractors: Literal["easy", "hard"] = "easy"
    """The options are any equally long action lists, or those that end closest together."""

    def draw(self, sampler: PathSampler) -> Iterator[Evidence]:
        rivals = _ByActions(sampler, hard=self.distractors == "hard")
        for answer, paths, letter in path_choices(self.length, sampler, rivals):
            yield Evidence(*answer, letter, [list(path.actions) for path in paths])

    def check(self, evidence: Evidence, scene_data: SceneData) -> None:
        path = check_path(evidence, scene_data)
        right, wrong = split_options(evidence.options, evidence.answer)
        require(tuple(right) == path.actions, f"option {evidence.answer} is not its path")
        for actions in wrong:
            require(miss(path, actions, scene_data) > 1, f"the distractor {actions} is right too")

    def check_quality(self, evidence: Evidence, scene_data: SceneData) -> None:
        super().check_quality(evidence, scene_data)
        options = {tuple(actions) for actions in evidence.options or ()}
        require(len(options) == len(LETTERS), "two of its options are the same")
        require(len({*map(len, options)}) == 1, "its options differ in length")

    def write(self, evidence: Evidence, scene_data: SceneData, template: str) -> list[Message]:
        return question(
            evidence,
            scene_data,
            template,
            reply=f"answer({evidence.answer})",
            example="answer(LETTER)",
            reasoning=reasoning_of(evidence),
            start=scene_data.show(evidence.source),
            target=scene_data.show(evidence.target),
            options=list_options([format_actions(option) for option in evidence.options or ()]),
        )


class _ByActions(Rivals):
    def rules_out(self, answer: Path, other: Path) -> bool:
        scene_data = self.scene_data
        if answer.source == other.source or answer.target == other.target:
            first, second = (
                [scene_data.scene.posture(scene_data.state(end)) for end in path[:2]]
                for path in (answer, other)
            )
            if first != second:
                return False
        return self.gap(answer, other) > 1

    def option(self, path: Path) -> Hashable:
        return path.actions

    def gap(self, answer: Path, other: Path) -> float:
        return miss(answer, other.actions, self.scene_data)
