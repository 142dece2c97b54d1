"""What the world-model kinds share: labels that describe states, and segments of episodes."""

from collections.abc import Sequence
from typing import ClassVar, cast

from worldloom.agents.formats import on_own_lines
from worldloom.core.abilities import Dynamics, HasFacts, HasState, ShowsStates
from worldloom.core.environment import Generator
from worldloom.core.facts import Fact
from worldloom.core.observations import Message, Observation
from worldloom.core.representations import Representation, explain, write_facts
from worldloom.supervision.dataset import require
from worldloom.supervision.evidence import Evidence
from worldloom.supervision.explanations import Explained, reasoning_of
from worldloom.supervision.formats import SampleFormat, answer_instruction, format_answer
from worldloom.supervision.grading.labels import matches_facts
from worldloom.supervision.graph_dataset import check_actions
from worldloom.supervision.sampling import Lengths
from worldloom.supervision.scene_data import SceneData
from worldloom.supervision.templates import fill
from worldloom.supervision.world_model.branches import segment

# By how much a probability must beat the next, so as not to be a tie blurred by rounding.
MARGIN = 1e-9


def fact_scene(scene_data: SceneData) -> HasFacts:
    return cast(HasFacts, scene_data.scene)


class DescribesStates(Explained):
    """A kind whose labels describe states."""

    needs: ClassVar[Sequence[type]] = (HasState, HasFacts)
    allows_stochastic: ClassVar[bool] = True

    representation: Representation = "natural"
    """Sentences; a grid of symbols, or predicates where there is no grid; or JSON."""

    def describe(self, facts: Sequence[Fact], scene_data: SceneData) -> str:
        return write_facts(facts, fact_scene(scene_data).terms, self.representation)

    def notation(self, scene_data: SceneData) -> str:
        return explain(fact_scene(scene_data).terms, self.representation)

    def matches(
        self, reply: str, tag: str, facts: Sequence[Fact], scene_data: SceneData
    ) -> bool | None:
        """Whether a reply claims these facts and no others, or None if it describes no state."""
        return matches_facts(reply, tag, facts, fact_scene(scene_data), self.representation)


def passage_question(
    evidence: Evidence,
    scene_data: SceneData,
    template: str,
    example: str,
    note: str,
    tag: str | None,
    **fields: Observation | str,
) -> list[Message]:
    """Like `question`, for an answer that is a text and no action, such as a state.

    In place of an action block, the text stands within `tag`, or by itself.
    """

    def as_answer(text: str) -> tuple[str, SampleFormat]:
        replies = evidence.replies
        if replies is None:
            return f"<{tag}>{on_own_lines(text)}</{tag}>" if tag else text, "plain"
        is_call = replies != "plain" and replies.format == "tool_calls"
        return f"answer({text})" if is_call else text, replies

    scene, reasoning = scene_data.scene, reasoning_of(evidence)
    instruction = answer_instruction(*as_answer(example), bool(reasoning))
    return [
        Message("system", f"{scene.rules}\n\n{instruction} {note}"),
        Message("user", *fill(template, {"map": scene.overview(), **fields})),
        Message("assistant", format_answer(*as_answer(evidence.answer), reasoning)),
    ]


class AboutPaths(Explained):
    """A kind whose evidence is a few actions in a row."""

    needs: ClassVar[Sequence[type]] = (HasState, ShowsStates)
    allows_stochastic: ClassVar[bool] = True

    length: Lengths = Lengths()

    def obstacle(self, generator: Generator) -> str | None:
        return super().obstacle(generator) or unlisted_outcomes(generator)


def unlisted_outcomes(generator: Generator) -> str | None:
    """One episode's luck is no label."""
    if generator.stochastic and not generator.can(Dynamics):
        return "its actions have random outcomes, and it cannot list them"
    return None


def outcomes_of(evidence: Evidence, scene_data: SceneData) -> dict[str, float]:
    """The states in which a path may end. A scene that cannot list them has its episode's."""
    path = evidence.path
    require(scene_data.is_usable(path.source), "it shows a node that is not a usable view")
    check_actions(path.actions, scene_data.scene)
    if isinstance(scene_data.scene, Dynamics):
        return scene_data.ends(path.source, path.actions)
    rollout = scene_data.episode_path(evidence.details["episode"])
    taken = rollout and segment(rollout, evidence.details["offset"], len(path.actions))
    require(taken and taken.path == path, "its episode did not take these actions between them")
    return {scene_data.state(path.target): 1.0}


def states_along(evidence: Evidence, scene_data: SceneData) -> list[str]:
    """The likeliest state before a path's first action, and after each."""
    source, _, actions = evidence.path
    if isinstance(scene_data.scene, Dynamics):
        ends = (scene_data.ends(source, actions[:done]) for done in range(len(actions) + 1))
        return [max(end, key=end.__getitem__) for end in ends]
    rollout = scene_data.episode_path(evidence.details["episode"])
    assert rollout is not None
    return [*map(scene_data.state, rollout.nodes[evidence.details["offset"] :][: len(actions) + 1])]
