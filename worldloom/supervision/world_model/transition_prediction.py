"""Given an observation and actions, tell the state that follows."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Literal

from worldloom.agents.replies import format_actions
from worldloom.core.abilities import HasFacts, HasState
from worldloom.core.facts import Fact, unmatched
from worldloom.core.observations import Message
from worldloom.core.representations import explain
from worldloom.supervision.dataset import require
from worldloom.supervision.graph_dataset import Evidence, split_options
from worldloom.supervision.sampling import LETTERS, PathSampler
from worldloom.supervision.scene_data import SceneData
from worldloom.supervision.templates import list_options, question
from worldloom.supervision.world_model.base import (
    MARGIN,
    DescribesStates,
    FromSegments,
    fact_scene,
    outcomes_of,
)

_CANDIDATES = 32
_NEAREST = 8  # of the candidates, among which chance picks hard distractors


class TransitionPrediction(DescribesStates, FromSegments):
    """Given an observation and actions, tell the state that follows."""

    needs: ClassVar[Sequence[type]] = (HasState, HasFacts)
    optional_fields: ClassVar[Sequence[str]] = ("map", "options")
    wordings: ClassVar[Sequence[str]] = (
        "{map}\nYou see this:\n{start}\nWhat is the state after {actions}?\n{options}",
        "{map}\nThe present observation:\n{start}\nActions, in order: {actions}\n"
        "Predict the state that follows.\n{options}",
        "{map}\nBefore:\n{start}\nYou take {actions}. Where is everything then?\n{options}",
        "{map}\n{start}\nTell how things stand once {actions} is done.\n{options}",
    )

    format: Literal["open", "choice"] = "open"
    """Whether the state is written out, or chosen among four."""
    distractors: Literal["easy", "hard"] = "hard"
    """For choices: any states of the scene, or those a few actions from the start."""

    @property
    def required_fields(self) -> Sequence[str]:
        return ("start", "actions", "options") if self.format == "choice" else ("start", "actions")

    def draw(self, sampler: PathSampler) -> Iterator[Evidence]:
        scene_data = sampler.scene_data

        def label(evidence: Evidence) -> Evidence | None:
            outcomes = outcomes_of(evidence, scene_data)
            facts = _knowable(evidence.target, evidence, scene_data)
            if not (facts and self._is_fair(evidence, outcomes, scene_data)):
                return None
            if scene_data.scene.settings.stochastic:
                probability = round(scene_data.probability_of(evidence.target, outcomes), 6)
                evidence = evidence._replace(details={**evidence.details, "chance": probability})
            if self.format == "open":
                return evidence._replace(answer=self.describe(facts, scene_data))
            if (wrong := self._distractors(evidence, outcomes, sampler)) is None:
                return None
            options, letter = sampler.shuffle_options(evidence.target, wrong)
            return evidence._replace(answer=letter, options=options)

        return self.segments(sampler, label)

    def check(self, evidence: Evidence, scene_data: SceneData) -> None:
        outcomes = outcomes_of(evidence, scene_data)
        is_fair = self._is_fair(evidence, outcomes, scene_data)
        require(is_fair, "its target is not the likeliest end")
        probability = scene_data.probability_of(evidence.target, outcomes)
        is_stated = abs(evidence.details.get("chance", 1) - probability) < 1e-5
        require(is_stated, f"its chance is {probability}")
        if self.format == "open":
            truth = self.describe(_knowable(evidence.target, evidence, scene_data), scene_data)
            require(evidence.answer == truth, f"the state that follows is: {truth}")
            return
        right, wrong = split_options(evidence.options, evidence.answer)
        require(right == evidence.target, f"option {evidence.answer} is not its target")
        for node in wrong:
            claims = _knowable(node, evidence, scene_data)
            require(_is_false(claims, outcomes, scene_data), f"the distractor {node} is possible")

    def write(self, evidence: Evidence, scene_data: SceneData, template: str) -> list[Message]:
        fields: dict[str, Any] = {"start": scene_data.show(evidence.source), "options": ""}
        fields["actions"] = format_actions(evidence.path.actions)
        if evidence.options is None:
            note = " Give the likeliest outcome." if scene_data.scene.settings.stochastic else ""
            return self.question(
                scene_data, template, "prediction", evidence.answer, note, **fields
            )
        options = [
            self.describe(_knowable(n, evidence, scene_data), scene_data) for n in evidence.options
        ]
        fields["options"] = list_options(options)
        reply = f"answer({evidence.answer})"
        system, *rest = question(evidence, scene_data, template, reply, "answer(LETTER)", **fields)
        notation = explain(fact_scene(scene_data).terms, self.representation)
        return [system._replace(content=f"{system.content} {notation}"), *rest]

    def accepts(self, reply: str, evidence: Evidence, scene_data: SceneData) -> bool | None:
        if self.format == "choice":
            return super().accepts(reply, evidence, scene_data)
        facts = _knowable(evidence.target, evidence, scene_data)
        return self.matches(reply, "prediction", facts, scene_data)

    def _is_fair(
        self, evidence: Evidence, outcomes: dict[str, float], scene_data: SceneData
    ) -> bool:
        """No end is likelier than the target. A written answer must not even have a rival."""
        probability = scene_data.probability_of(evidence.target, outcomes)
        node = scene_data.scene.node
        rival = max((p for s, p in outcomes.items() if node(s) != evidence.target), default=0)
        return probability > rival + (MARGIN if self.format == "open" else -MARGIN)

    def _distractors(
        self, evidence: Evidence, outcomes: dict[str, float], sampler: PathSampler
    ) -> list[str] | None:
        scene_data, terms = sampler.scene_data, fact_scene(sampler.scene_data).terms
        if self.distractors == "hard":
            # The start is among them, or an option that changes nothing would always be right.
            nodes = [evidence.source, *scene_data.nearest(evidence.source, _CANDIDATES)]
            nearest = nodes[:_NEAREST]
            nodes[:_NEAREST] = sampler.rng.sample(nearest, len(nearest))
        else:
            nodes = sampler.usable_nodes(_CANDIDATES)
        chosen: dict[str, Sequence[Fact]] = {}
        for node in nodes:
            claims = _knowable(node, evidence, scene_data)
            is_distinct = all(unmatched(claims, other, terms) for other in chosen.values())
            if is_distinct and _is_false(claims, outcomes, scene_data):
                chosen[node] = claims
                if len(chosen) == len(LETTERS) - 1:
                    return list(chosen)
        return None


def _knowable(node: str, evidence: Evidence, scene_data: SceneData) -> Sequence[Fact]:
    """What can be said of a node by someone who has seen only the start."""
    start = scene_data.state(evidence.source)
    return fact_scene(scene_data).foreseeable(scene_data.state(node), [start])


def _is_false(claims: Sequence[Fact], outcomes: dict[str, float], scene_data: SceneData) -> bool:
    """Whatever happens, some claim is untrue."""
    scene = fact_scene(scene_data)
    return all(unmatched(claims, scene.facts(state), scene.terms) for state in outcomes)
