"""Given a view and actions, choose the view that they lead to."""

import itertools
from collections.abc import Iterator, Sequence
from typing import ClassVar, Literal

from worldloom.agents.replies import format_actions
from worldloom.core.observations import Message
from worldloom.supervision.dataset import require
from worldloom.supervision.graph_dataset import (
    Evidence,
    GraphDataset,
    Lengths,
    check_path,
    question,
    split_options,
)
from worldloom.supervision.sampling import LETTERS, Drawer, Path
from worldloom.supervision.scene_data import Material
from worldloom.supervision.templates import list_options

_CANDIDATES = 24
_PATHS_TRIED = 8


class PathToView(GraphDataset):
    """Given a view and actions, choose the view that they lead to."""

    allows_chance: ClassVar[bool] = True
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

    @property
    def required_fields(self) -> Sequence[str]:
        return ("start", "actions", "options")

    def draw(self, drawer: Drawer) -> Iterator[Evidence]:
        def draw_one(length: int) -> Evidence | None:
            for _ in range(_PATHS_TRIED):
                if (path := drawer.path(length)) is None:
                    return None
                if wrong := self._distractors(path, drawer):
                    options, letter = drawer.lettered(path.target, wrong)
                    return Evidence(*path, letter, options)
            return None

        return drawer.by_length(self.length.all, draw_one)

    def check(self, evidence: Evidence, material: Material) -> None:
        path = check_path(evidence, material)
        right, wrong = split_options(evidence.options, evidence.answer)
        require(right == path.target, f"option {evidence.answer} is not its target")
        ends = material.ends(path.source, path.actions)
        for node in wrong:
            require(_is_wrong(node, path, ends, material), f"the distractor {node} is unfit")

    def write(self, evidence: Evidence, material: Material, template: str) -> list[Message]:
        return question(
            material,
            template,
            reply=f"answer({evidence.answer})",
            example="answer(LETTER)",
            start=material.show(evidence.source),
            actions=format_actions(evidence.actions or ()),
            options=list_options([material.show(node) for node in evidence.options or ()]),
        )

    def _distractors(self, path: Path, drawer: Drawer) -> list[str] | None:
        material = drawer.material
        if self.distractors == "hard":
            target = material.state(path.target)
            candidates = list(itertools.islice(material.nearby(path.source), _CANDIDATES))
            candidates.sort(
                key=lambda node: material.scene.separation(material.state(node), target)
            )
        else:
            candidates = drawer.usable_nodes(_CANDIDATES)
        avoided, chosen = list(material.ends(path.source, path.actions)), []
        for node in candidates:
            if _is_wrong(node, path, avoided, material):
                chosen.append(node)
                # Otherwise a pair of look-alikes could be ruled out at a glance.
                avoided.append(material.state(node))
                if len(chosen) == len(LETTERS) - 1:
                    return chosen
        return None


def _is_wrong(
    node: str, path: Path, ends: Sequence[str] | dict[str, float], material: Material
) -> bool:
    return (
        material.is_usable(node)
        and not any(material.look_the_same(node, shown) for shown in path[:2])
        and not material.passes_for(material.state(node), ends)
    )
