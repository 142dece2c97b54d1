"""Given two observations, give any actions that lead from one to the other."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, cast

from worldloom.agents.replies import format_actions
from worldloom.core.abilities import Dynamics, HasState
from worldloom.core.environment import is_answer
from worldloom.core.observations import Message
from worldloom.supervision.dataset import require
from worldloom.supervision.grading.answers import read_actions
from worldloom.supervision.grading.labels import is_at, reaches
from worldloom.supervision.graph_dataset import Evidence
from worldloom.supervision.sampling import PathSampler
from worldloom.supervision.scene_data import SceneData
from worldloom.supervision.templates import question
from worldloom.supervision.world_model.base import MARGIN, FromSegments, outcomes_of


class InverseDynamics(FromSegments):
    """Given two observations, give any actions that lead from one to the other."""

    required_fields: ClassVar[Sequence[str]] = ("start", "target")
    wordings: ClassVar[Sequence[str]] = (
        "{map}\nBefore:\n{start}\nAfter:\n{target}\nWhich actions could have done this?",
        "{map}\nYou see this:\n{start}\nGive actions that turn it into this:\n{target}",
        "{map}\nThe first observation:\n{start}\nThe second:\n{target}\n"
        "How do you get from the first to the second?",
        "{map}\nIt was like this:\n{start}\nand is now like this:\n{target}\nWhat was done?",
    )

    def draw(self, sampler: PathSampler) -> Iterator[Evidence]:
        scene_data = sampler.scene_data

        def label(evidence: Evidence) -> Evidence | None:
            answer = format_actions(evidence.path.actions)
            return None if self._problem(evidence, scene_data) else evidence._replace(answer=answer)

        return self.segments(sampler, label)

    def check(self, evidence: Evidence, scene_data: SceneData) -> None:
        problem = self._problem(evidence, scene_data)
        require(problem is None, problem or "")
        is_own = evidence.answer == format_actions(evidence.path.actions)
        require(is_own, "its answer is not its actions")

    def write(self, evidence: Evidence, scene_data: SceneData, template: str) -> list[Message]:
        return question(
            evidence,
            scene_data,
            template,
            reply=evidence.answer,
            example=format_actions(["FIRST", "SECOND", "..."]),
            stochastic_note="The state asked for must be the likeliest result of your actions.",
            start=scene_data.show(evidence.source),
            target=scene_data.show(evidence.target),
        )

    def accepts(self, reply: str, evidence: Evidence, scene_data: SceneData) -> bool | None:
        """Any actions that get there, however roundabout."""
        scene, target = scene_data.scene, scene_data.state(evidence.target)
        if (actions := read_actions(reply, scene)) is None:
            return None
        return not is_answer(actions[-1]) and reaches(
            _ends(actions, evidence, scene_data), target, scene
        )

    def _problem(self, evidence: Evidence, scene_data: SceneData) -> str | None:
        (source, target, actions), scene = evidence.path, scene_data.scene
        if not scene_data.is_usable(target) or scene_data.look_the_same(source, target):
            return "it shows no change"
        if is_at(scene_data.state(source), scene_data.state(target), scene):
            return "its start passes for its target"
        outcomes = outcomes_of(evidence, scene_data)
        if scene_data.probability_of(target, outcomes) < max(outcomes.values()) - MARGIN:
            return "its actions do not lead to its target"
        # Any way is right, but a label with a detour would teach detours.
        can_prove = isinstance(scene, Dynamics) and scene.settings.has_distances
        if can_prove and (shorter := scene_data.shortest(source, target, len(actions) - 1)):
            return f"{shorter} is a shorter way to its target"
        return None


def _ends(actions: Sequence[str], evidence: Evidence, scene_data: SceneData) -> dict[str, float]:
    """A scene that cannot be stepped at any state gets there by playing the episode again."""
    if isinstance(scene_data.scene, Dynamics):
        return scene_data.ends(evidence.source, actions)
    rollout = scene_data.episode_path(evidence.details["episode"])
    assert rollout is not None
    environment = cast(HasState, scene_data.scene.start(rollout.instance, rollout.seed))
    try:
        for action in (*rollout.actions[: evidence.details["offset"]], *actions):
            if environment.step(action).ended:
                break
        return {environment.state(): 1.0}
    finally:
        environment.close()
