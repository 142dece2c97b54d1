"""Given a view and actions, choose the view that they lead to."""

from collections.abc import Iterable, Iterator, Sequence
from typing import ClassVar, Literal

from worldloom.agents.replies import format_actions
from worldloom.core.observations import Message
from worldloom.supervision.dataset import require
from worldloom.supervision.graph_dataset import Evidence, GraphDataset, check_path, split_options
from worldloom.supervision.sampling import LETTERS, Lengths, Path, PathSampler
from worldloom.supervision.scene_data import SceneData
from worldloom.supervision.templates import list_options, question

_CANDIDATES = 24
_PATHS_TRIED = 8


class PathToView(GraphDataset):
    """Given a view and actions, choose the view that they lead to."""

    allows_stochastic: ClassVar[bool] = True
    required_fields: ClassVar[Sequence[str]] = ("start", "actions", "options")
    wordings: ClassVar[Sequence[str]] = (
        "{map}\nYou start here:\n{start}\n"
        "You take the actions {actions}. What do you see then?\n{options}",
        "{map}\nThe present view:\n{start}\nWhich option shows the result of {actions}?\n{options}",
        "{map}\nThis is the view before you act:\n{start}\nActions, in order: {actions}\n"
        "Pick the view after them.\n{options}",
        "{map}\nFrom this view:\n{start}\npredict where {actions} takes you.\n{options}",
    )

    length: Lengths = Lengths()
    distractors: Literal["easy", "hard"] = "easy"
    """Any views of the scene, or those near the start that are closest to the right one."""

    def draw(self, sampler: PathSampler) -> Iterator[Evidence]:
        def draw_one(length: int) -> Evidence | None:
            for _ in range(_PATHS_TRIED):
                if (path := sampler.path(length)) is None:
                    return None
                if wrong := self._distractors(path, sampler):
                    options, letter = sampler.shuffle_options(path.target, wrong)
                    return Evidence(*path, letter, options)
            return None

        return sampler.by_length(self.length.all, draw_one)

    def check(self, evidence: Evidence, scene_data: SceneData) -> None:
        path = check_path(evidence, scene_data)
        right, wrong = split_options(evidence.options, evidence.answer)
        require(right == path.target, f"option {evidence.answer} is not its target")
        ends = scene_data.ends(path.source, path.actions)
        for node in wrong:
            require(_is_wrong(node, path, ends, scene_data), f"the distractor {node} is invalid")

    def write(self, evidence: Evidence, scene_data: SceneData, template: str) -> list[Message]:
        return question(
            evidence,
            scene_data,
            template,
            reply=f"answer({evidence.answer})",
            example="answer(LETTER)",
            start=scene_data.show(evidence.source),
            actions=format_actions(evidence.actions or ()),
            options=list_options([scene_data.show(node) for node in evidence.options or ()]),
        )

    def _distractors(self, path: Path, sampler: PathSampler) -> list[str] | None:
        scene_data = sampler.scene_data
        if self.distractors == "hard":
            target = scene_data.state(path.target)
            candidates = scene_data.nearest(path.source, _CANDIDATES)
            candidates.sort(key=lambda n: scene_data.scene.separation(scene_data.state(n), target))
        else:
            candidates = sampler.usable_nodes(_CANDIDATES)
        avoided, chosen = list(scene_data.ends(path.source, path.actions)), []
        for node in candidates:
            if _is_wrong(node, path, avoided, scene_data):
                chosen.append(node)
                # Otherwise a pair of look-alikes could be ruled out at a glance.
                avoided.append(scene_data.state(node))
                if len(chosen) == len(LETTERS) - 1:
                    return chosen
        return None


def _is_wrong(node: str, path: Path, ends: Iterable[str], scene_data: SceneData) -> bool:
    return (
        scene_data.is_usable(node)
        and not any(scene_data.look_the_same(node, shown) for shown in path[:2])
        and not scene_data.is_near(scene_data.state(node), ends)
    )
