"""Given two observations, give any actions that lead from one to the other."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, cast

from worldloom.agents.replies import format_actions
from worldloom.core.abilities import Dynamics, HasState
from worldloom.core.environment import is_answer
from worldloom.core.explanations import Claim
from worldloom.core.observations import Message
from worldloom.supervision.dataset import require
from worldloom.supervision.evidence import Evidence
from worldloom.supervision.explanations import reasoning_of, reasons
from worldloom.supervision.grading.answers import read_actions
from worldloom.supervision.grading.labels import is_at, reaches
from worldloom.supervision.graph_dataset import check_fair_path
from worldloom.supervision.sampling import PathSampler
from worldloom.supervision.scene_data import SceneData
from worldloom.supervision.templates import question
from worldloom.supervision.world_model.base import MARGIN, AboutPaths, outcomes_of, states_along
from worldloom.supervision.world_model.branches import Branches

_FEWEST_RIVALS = 2  # a corner of a board has no more


class InverseDynamics(AboutPaths):
    """Given two observations, give any actions that lead from one to the other."""

    required_fields: ClassVar[Sequence[str]] = ("start", "target")
    wordings: ClassVar[Sequence[str]] = (
        "{map}\nBefore:\n{start}\nAfter:\n{target}\nWhat could have caused this change?",
        "{map}\nYou see this:\n{start}\nSay what to do to turn it into this:\n{target}",
        "{map}\nThe first observation:\n{start}\nThe second:\n{target}\n"
        "How do you get from the first to the second?",
        "{map}\nIt was like this:\n{start}\nand is now like this:\n{target}\nWhat was done?",
        "{map}\nYour goal is this:\n{target}\nYou start from this:\n{start}\nWhat do you do?",
        "{map}\nAn agent observed this:\n{start}\nand later this:\n{target}\n"
        "Reconstruct what it did in between.",
        "{map}\nInitial observation:\n{start}\nFinal observation:\n{target}\n"
        "Give an action sequence that connects them.",
        "{map}\nI have this:\n{start}\nI want this:\n{target}\nTell me how to get there.",
        "{map}\nThis is how things ended:\n{target}\nThis is how they began:\n{start}\n"
        "What happened?",
        "{map}\nCompare the two observations.\nEarlier:\n{start}\nLater:\n{target}\n"
        "Reproduce the change.",
        "{map}\nA log lacks what was done between this entry:\n{start}\nand this one:\n{target}\n"
        "Fill the gap.",
        "{map}\nFrom:\n{start}\nTo:\n{target}\nWrite a plan.",
        "{map}\nTo arrive at this:\n{target}\nwhen you begin with this:\n{start}\n"
        "what must you do?",
        "{map}\nSomeone changed this scene:\n{start}\ninto this one:\n{target}\nHow?",
    )

    def draw(self, sampler: PathSampler) -> Iterator[Evidence]:
        """The target is picked among several, since an expert's could be told from the start."""
        scene_data, scene = sampler.scene_data, sampler.scene_data.scene

        def is_fair(evidence: Evidence) -> bool:
            if _has_detour(evidence, scene_data):
                return False
            is_answerable = not isinstance(scene, Dynamics) or sampler.is_fair(evidence.path)
            return is_answerable and not _problem(evidence, scene_data)

        def differ(first: Evidence, second: Evidence) -> bool:
            return not is_at(scene_data.state(first.target), scene_data.state(second.target), scene)

        branches = Branches(sampler, is_fair, differ)
        sets = sampler.by_length(self.length.all, lambda n: branches.rivals(n, _FEWEST_RIVALS))
        return (path._replace(answer=format_actions(path.path.actions)) for path, *_ in sets)

    def check(self, evidence: Evidence, scene_data: SceneData) -> None:
        problem = _problem(evidence, scene_data)
        require(problem is None, problem or "")
        is_own = evidence.answer == format_actions(evidence.path.actions)
        require(is_own, "its answer is not its actions")

    def check_quality(self, evidence: Evidence, scene_data: SceneData) -> None:
        require(not _has_detour(evidence, scene_data), "its actions make a detour")
        if isinstance(scene_data.scene, Dynamics):
            check_fair_path(evidence, scene_data)

    def explain(self, evidence: Evidence, scene_data: SceneData) -> list[list[Claim]]:
        return [reasons.infer(evidence, scene_data)]

    def write(self, evidence: Evidence, scene_data: SceneData, template: str) -> list[Message]:
        return question(
            evidence,
            scene_data,
            template,
            reply=evidence.answer,
            example=format_actions(["FIRST", "SECOND", "..."]),
            reasoning=reasoning_of(evidence),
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


def _problem(evidence: Evidence, scene_data: SceneData) -> str | None:
    (source, target, actions), scene = evidence.path, scene_data.scene
    if not scene_data.is_usable(target) or scene_data.look_the_same(source, target):
        return "it shows no change"
    if is_at(scene_data.state(source), scene_data.state(target), scene):
        return "its start passes for its target"
    outcomes = outcomes_of(evidence, scene_data)
    if scene_data.probability_of(target, outcomes) < max(outcomes.values()) - MARGIN:
        return "its actions do not lead to its target"
    # Any path is right, but a label with a detour would teach detours.
    can_prove = isinstance(scene, Dynamics) and scene.settings.has_distances
    if can_prove and (shorter := scene_data.shortest(source, target, len(actions) - 1)):
        return f"{shorter} is a shorter path to its target"
    return None


def _has_detour(evidence: Evidence, scene_data: SceneData) -> bool:
    """Whether the path comes back to a state, which shows even where no search is possible."""
    states = states_along(evidence, scene_data)
    return any(is_at(a, b, scene_data.scene) for n, a in enumerate(states) for b in states[:n])


def _ends(actions: Sequence[str], evidence: Evidence, scene_data: SceneData) -> dict[str, float]:
    """A scene that cannot be stepped at any state gets there by replaying the episode."""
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
