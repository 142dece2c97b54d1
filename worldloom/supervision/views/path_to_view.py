"""Given a view and actions, choose the view that they lead to."""

import itertools
from collections.abc import Hashable, Iterator, Sequence
from typing import ClassVar, Literal

from worldloom.agents.replies import format_actions
from worldloom.core.explanations import Claim
from worldloom.core.observations import Message
from worldloom.supervision.dataset import require
from worldloom.supervision.evidence import Evidence, Path
from worldloom.supervision.explanations import reasoning_of, reasons
from worldloom.supervision.graph_dataset import check_fair_path, check_path, split_options
from worldloom.supervision.rivals import Rivals, miss
from worldloom.supervision.sampling import Lengths, PathSampler
from worldloom.supervision.scene_data import SceneData
from worldloom.supervision.templates import list_options, question
from worldloom.supervision.views.base import ViewQuestion, path_choices


class PathToView(ViewQuestion):
    """Given a view and actions, choose the view that they lead to."""

    allows_stochastic: ClassVar[bool] = True
    required_fields: ClassVar[Sequence[str]] = ("start", "actions", "options")
    wordings: ClassVar[Sequence[str]] = (
        "{map}\nYou start here:\n{start}\n"
        "You carry out {actions}. What do you see then?\n{options}",
        "{map}\nThe present view:\n{start}\nWhich option shows the result of {actions}?\n{options}",
        "{map}\nThis is the view before you act:\n{start}\nWhat you do, in order: {actions}\n"
        "Pick the view afterwards.\n{options}",
        "{map}\nFrom this view:\n{start}\npredict where {actions} takes you.\n{options}",
        "{map}\nSuppose that you do {actions}, starting from this view:\n{start}\n"
        "Which view would you end on?\n{options}",
        "{map}\nBefore:\n{start}\nDone next: {actions}\nWhich option comes after?\n{options}",
        "{map}\nAn agent sees this:\n{start}\n"
        "It then executes {actions}. Choose its next observation.\n{options}",
        "{map}\nLook at the starting view.\n{start}\n"
        "Imagine doing {actions}. Which option matches what you imagine?\n{options}",
        "{map}\nThe plan is {actions}. Here is where it begins:\n{start}\n"
        "Where does it end?\n{options}",
        "{map}\nInitial observation:\n{start}\nInput: {actions}\n"
        "Select the final observation.\n{options}",
        "{map}\nI am looking at this:\n{start}\n"
        "If I do {actions}, which of these will I see?\n{options}",
        "{map}\nOnly one option below follows from applying {actions} to this view:\n{start}\n"
        "Which one?\n{options}",
        "{map}\n{start}\nWhat would this look like after {actions}?\n{options}",
        "{map}\nThis is what was seen first:\n{start}\n"
        "The log then reads {actions}. What was seen last?\n{options}",
    )

    length: Lengths = Lengths()
    distractors: Literal["easy", "hard"] = "easy"
    """The options are the ends of any equally long action lists, or of those that end closest."""

    def draw(self, sampler: PathSampler) -> Iterator[Evidence]:
        rivals = _ByEnd(sampler, hard=self.distractors == "hard")
        for answer, paths, letter in path_choices(self.length, sampler, rivals):
            has_one_start = all(path.source == answer.source for path in paths)
            details = {"paths": [list(path.actions) for path in paths]} if has_one_start else {}
            yield Evidence(*answer, letter, [path.target for path in paths], details)

    def check(self, evidence: Evidence, scene_data: SceneData) -> None:
        path = check_path(evidence, scene_data)
        right, wrong = split_options(evidence.options, evidence.answer)
        require(right == path.target, f"option {evidence.answer} is not its target")
        for node in wrong:
            is_valid = scene_data.is_usable(node) and _is_elsewhere(node, path, scene_data)
            is_valid = is_valid and not _looks_like_an_end(node, path, scene_data)
            require(is_valid, f"the distractor {node} is invalid")

    def check_quality(self, evidence: Evidence, scene_data: SceneData) -> None:
        """Each option must be as fair an answer as the right one."""
        super().check_quality(evidence, scene_data)
        if "paths" not in evidence.details:
            is_excused = scene_data.scene.settings.stochastic or scene_data.on_demand.lacks_mesh
            require(is_excused, "its options are not the ends of paths from its start")
            return
        options, lists = evidence.options or (), evidence.details["paths"]
        right, wrong = split_options(lists, evidence.answer)
        require(tuple(right) == evidence.path.actions, "its answer has another's actions")
        require(all(len(actions) == len(right) for actions in wrong), "its paths differ in length")
        for node, actions in zip(options, lists, strict=True):
            option = evidence._replace(target=node, actions=actions)
            check_path(option, scene_data)
            check_fair_path(option, scene_data, self.overlap)

    def explain(self, evidence: Evidence, scene_data: SceneData) -> list[list[Claim]]:
        return [reasons.predict(evidence, scene_data)]

    def write(self, evidence: Evidence, scene_data: SceneData, template: str) -> list[Message]:
        return question(
            evidence,
            scene_data,
            template,
            reply=f"answer({evidence.answer})",
            example="answer(LETTER)",
            reasoning=reasoning_of(evidence),
            start=scene_data.show(evidence.source),
            actions=format_actions(evidence.actions or ()),
            options=list_options([scene_data.show(node) for node in evidence.options or ()]),
        )


class _ByEnd(Rivals):
    may_share_target = False

    def rules_out(self, answer: Path, other: Path) -> bool:
        return _is_elsewhere(other.target, answer, self.scene_data)

    def option(self, path: Path) -> Hashable:
        return path.target

    def can_be_told_apart(self, rivals: Sequence[Path]) -> bool:
        pairs = itertools.permutations(rivals, 2)
        return not any(_looks_like_an_end(b.target, a, self.scene_data) for a, b in pairs)


def _is_elsewhere(node: str, path: Path, scene_data: SceneData) -> bool:
    """Whether a node is beyond the tolerance of every state in which a path's actions may end."""
    return miss(path._replace(target=node), path.actions, scene_data) > 1


def _looks_like_an_end(node: str, path: Path, scene_data: SceneData) -> bool:
    return any(scene_data.look_the_same(node, end) for end in path[:2])
