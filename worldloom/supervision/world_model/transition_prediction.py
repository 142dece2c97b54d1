"""Given an observation and actions, tell the state that follows."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Literal

from worldloom.agents.replies import format_actions
from worldloom.core.abilities import HasFacts, HasState
from worldloom.core.facts import Fact, unmatched
from worldloom.core.observations import Message
from worldloom.core.representations import explain
from worldloom.supervision.dataset import require
from worldloom.supervision.graph_dataset import Evidence, question, split_options
from worldloom.supervision.sampling import LETTERS, PathSampler
from worldloom.supervision.scene_data import SceneData
from worldloom.supervision.templates import list_options
from worldloom.supervision.world_model.base import (
    MARGIN,
    Describing,
    FromStretches,
    chance_of,
    outcomes_of,
    world_of,
)

_CANDIDATES = 32
_NEAREST = 8  # of the candidates, among which chance picks hard distractors


class TransitionPrediction(Describing, FromStretches):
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

        def label(found: Evidence) -> Evidence | None:
            outcomes, facts = outcomes_of(found, scene_data), _told(found.target, found, scene_data)
            if not (facts and self._is_fair(found, outcomes, scene_data)):
                return None
            if scene_data.scene.settings.stochastic:
                chance = round(chance_of(found.target, outcomes, scene_data), 6)
                found = found._replace(details={**found.details, "chance": chance})
            if self.format == "open":
                return found._replace(answer=self.worded(facts, scene_data))
            if (wrong := self._distractors(found, outcomes, sampler)) is None:
                return None
            options, letter = sampler.lettered(found.target, wrong)
            return found._replace(answer=letter, options=options)

        return self.stretches(sampler, label)

    def check(self, evidence: Evidence, scene_data: SceneData) -> None:
        outcomes = outcomes_of(evidence, scene_data)
        require(
            self._is_fair(evidence, outcomes, scene_data), "its target is not the likeliest end"
        )
        chance = chance_of(evidence.target, outcomes, scene_data)
        require(abs(evidence.details.get("chance", 1) - chance) < 1e-5, f"its chance is {chance}")
        if self.format == "open":
            truth = self.worded(_told(evidence.target, evidence, scene_data), scene_data)
            require(evidence.answer == truth, f"the state that follows is: {truth}")
            return
        right, wrong = split_options(evidence.options, evidence.answer)
        require(right == evidence.target, f"option {evidence.answer} is not its target")
        for node in wrong:
            claims = _told(node, evidence, scene_data)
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
            self.worded(_told(n, evidence, scene_data), scene_data) for n in evidence.options
        ]
        fields["options"] = list_options(options)
        reply = f"answer({evidence.answer})"
        system, *rest = question(scene_data, template, reply, "answer(LETTER)", **fields)
        notation = explain(world_of(scene_data).terms, self.representation)
        return [system._replace(content=f"{system.content} {notation}"), *rest]

    def accepts(self, reply: str, evidence: Evidence, scene_data: SceneData) -> bool:
        if self.format == "choice":
            return super().accepts(reply, evidence, scene_data)
        return self.says(
            reply, "prediction", _told(evidence.target, evidence, scene_data), scene_data
        )

    def _is_fair(
        self, evidence: Evidence, outcomes: dict[str, float], scene_data: SceneData
    ) -> bool:
        """No end is likelier than the target. A written answer must not even have a rival."""
        chance, node = chance_of(evidence.target, outcomes, scene_data), scene_data.scene.node
        rival = max((p for s, p in outcomes.items() if node(s) != evidence.target), default=0)
        return chance > rival + (MARGIN if self.format == "open" else -MARGIN)

    def _distractors(
        self, found: Evidence, outcomes: dict[str, float], sampler: PathSampler
    ) -> list[str] | None:
        scene_data, terms = sampler.scene_data, world_of(sampler.scene_data).terms
        if self.distractors == "hard":
            # The start is among them, or an option that changes nothing would always be right.
            nodes = [found.source, *itertools.islice(scene_data.nearby(found.source), _CANDIDATES)]
            nearest = nodes[:_NEAREST]
            nodes[:_NEAREST] = sampler.rng.sample(nearest, len(nearest))
        else:
            nodes = sampler.usable_nodes(_CANDIDATES)
        chosen: dict[str, Sequence[Fact]] = {}
        for node in nodes:
            claims = _told(node, found, scene_data)
            is_distinct = all(unmatched(claims, other, terms) for other in chosen.values())
            if is_distinct and _is_false(claims, outcomes, scene_data):
                chosen[node] = claims
                if len(chosen) == len(LETTERS) - 1:
                    return list(chosen)
        return None


def _told(node: str, evidence: Evidence, scene_data: SceneData) -> Sequence[Fact]:
    """What can be said of a node by someone who has seen only the start."""
    return world_of(scene_data).foreseeable(
        scene_data.state(node), [scene_data.state(evidence.source)]
    )


def _is_false(claims: Sequence[Fact], outcomes: dict[str, float], scene_data: SceneData) -> bool:
    """Whatever happens, some claim is untrue."""
    world = world_of(scene_data)
    return all(unmatched(claims, world.facts(state), world.terms) for state in outcomes)
