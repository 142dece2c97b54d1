"""Given two views, choose the actions that join them."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, Literal

from worldloom.agents.replies import format_actions
from worldloom.core.observations import Message
from worldloom.supervision.dataset import require
from worldloom.supervision.graph_dataset import Evidence, GraphDataset, check_path, split_options
from worldloom.supervision.sampling import LETTERS, Lengths, Path, PathSampler
from worldloom.supervision.scene_data import SceneData
from worldloom.supervision.templates import list_options, question

_CANDIDATES = 24
_PATHS_TRIED = 12


class ViewToPath(GraphDataset):
    """Given two views, choose the actions that join them."""

    allows_stochastic: ClassVar[bool] = True
    required_fields: ClassVar[Sequence[str]] = ("start", "target", "options")
    wordings: ClassVar[Sequence[str]] = (
        "{map}\nYou start here:\n{start}\nYou end here:\n{target}\n"
        "Which actions did you take?\n{options}",
        "{map}\nThe first view:\n{start}\nThe second view:\n{target}\n"
        "Which option leads from the first to the second?\n{options}",
        "{map}\nBefore:\n{start}\nAfter:\n{target}\n"
        "Pick the actions that explain the change.\n{options}",
        "{map}\nYou see this:\n{start}\nand want to see this:\n{target}\n"
        "What should you do?\n{options}",
    )

    length: Lengths = Lengths()
    distractors: Literal["easy", "hard"] = "easy"
    """Any other paths of the scene, or those that come closest to the target."""

    def draw(self, sampler: PathSampler) -> Iterator[Evidence]:
        def draw_one(length: int) -> Evidence | None:
            for _ in range(_PATHS_TRIED):
                spares = sampler.spare_paths(length, _CANDIDATES)
                if len(spares) < len(LETTERS):
                    return None
                if rivals := self._rivals(spares, sampler):
                    # Any of them could be the answer, and chance picks one only now. So nothing
                    # in the options' text can point to it.
                    position = 0 if _is_stochastic(sampler) else sampler.rng.randrange(len(rivals))
                    path = rivals.pop(position)
                    options, letter = sampler.shuffle_options(path, rivals)
                    return Evidence(*path, letter, [list(option.actions) for option in options])
                sampler.discard(spares[0])
            return None

        return sampler.by_length(self.length.all, draw_one)

    def check(self, evidence: Evidence, scene_data: SceneData) -> None:
        path = check_path(evidence, scene_data)
        right, wrong = split_options(evidence.options, evidence.answer)
        require(tuple(right) == path.actions, f"option {evidence.answer} is not its path")
        for actions in wrong:
            require(_miss(path, actions, scene_data) > 1, f"the distractor {actions} is right too")

    def write(self, evidence: Evidence, scene_data: SceneData, template: str) -> list[Message]:
        return question(
            evidence,
            scene_data,
            template,
            reply=f"answer({evidence.answer})",
            example="answer(LETTER)",
            start=scene_data.show(evidence.source),
            target=scene_data.show(evidence.target),
            options=list_options([format_actions(option) for option in evidence.options or ()]),
        )

    def _rivals(self, spares: list[Path], sampler: PathSampler) -> list[Path] | None:
        """The oldest path and three more, such that each one's actions are wrong for the others."""
        scene_data, first = sampler.scene_data, spares[0]
        others = sampler.rng.sample(spares[1:], len(spares) - 1)
        if self.distractors == "hard":
            others.sort(key=lambda other: _miss(first, other.actions, scene_data))
        rivals = [first]
        for other in others:
            # With chance, lists reach too many states for that, and only the first can be right.
            pairs = [(first, other)]
            if not _is_stochastic(sampler):
                pairs = [pair for rival in rivals for pair in ((rival, other), (other, rival))]
            is_new = all(other.actions != rival.actions for rival in rivals)
            if is_new and all(_miss(a, b.actions, scene_data) > 1 for a, b in pairs):
                rivals.append(other)
                if len(rivals) == len(LETTERS):
                    return rivals
        return None


def _is_stochastic(sampler: PathSampler) -> bool:
    return bool(sampler.scene_data.scene.settings.stochastic)


def _miss(path: Path, actions: Sequence[str], scene_data: SceneData) -> float:
    """How near to a path's target other actions can come, in tolerances."""
    target = scene_data.state(path.target)
    ends = scene_data.ends(path.source, actions)
    return min(scene_data.scene.separation(end, target) for end in ends)
