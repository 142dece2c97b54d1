"""Given an observation and actions, tell the state that follows."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Literal

from worldloom.agents.replies import format_actions
from worldloom.core.abilities import HasFacts, HasState
from worldloom.core.explanations import Claim
from worldloom.core.facts import Fact, unmatched
from worldloom.core.observations import Message
from worldloom.core.viewpoints import Viewpoints
from worldloom.supervision.dataset import require
from worldloom.supervision.evidence import Evidence
from worldloom.supervision.explanations import reasoning_of, reasons
from worldloom.supervision.graph_dataset import split_options
from worldloom.supervision.sampling import LETTERS, PathSampler
from worldloom.supervision.scene_data import SceneData
from worldloom.supervision.templates import list_options, question
from worldloom.supervision.world_model.base import (
    MARGIN,
    AboutPaths,
    DescribesStates,
    fact_scene,
    outcomes_of,
    passage_question,
    states_along,
)
from worldloom.supervision.world_model.branches import Branches, segment

_LIKELIEST = "Give the likeliest outcome."


class TransitionPrediction(DescribesStates, AboutPaths):
    """Given an observation and actions, tell the state that follows."""

    needs: ClassVar[Sequence[type]] = (HasState, HasFacts)
    optional_fields: ClassVar[Sequence[str]] = ("map", "options")
    wordings: ClassVar[Sequence[str]] = (
        "{map}\nYou see this:\n{start}\nWhat is the state after {actions}?\n{options}",
        "{map}\nThe present observation:\n{start}\nWhat you do, in order: {actions}\n"
        "Predict the state that follows.\n{options}",
        "{map}\nBefore:\n{start}\nYou carry out {actions}. Where is everything then?\n{options}",
        "{map}\n{start}\nSay how things stand once you have done {actions}.\n{options}",
        "{map}\nSuppose that you do {actions}, starting from here:\n{start}\n"
        "Which state do you end in?\n{options}",
        "{map}\nAn agent observes this:\n{start}\n"
        "It then executes {actions}. Give the resulting state.\n{options}",
        "{map}\nInitial observation:\n{start}\nInput: {actions}\nFinal state?\n{options}",
        "{map}\nThe plan is {actions}, and it begins here:\n{start}\n"
        "Where does it leave things?\n{options}",
        "{map}\nI am in this situation:\n{start}\nIf I do {actions}, what will happen?\n{options}",
        "{map}\nSimulate {actions} in your head, from this observation:\n{start}\n"
        "Report the outcome.\n{options}",
        "{map}\nThis was seen first:\n{start}\n"
        "The log then reads {actions}. What was the state afterwards?\n{options}",
        "{map}\n{start}\nApply {actions} to this scene. What is the result?\n{options}",
        "{map}\nLook at the scene.\n{start}\n"
        "Work out where things will be after {actions}.\n{options}",
        "{map}\nWhat comes of {actions} in the following situation?\n{start}\n{options}",
    )

    format: Literal["open", "choice"] = "open"
    """Whether the state is written out, or chosen among four."""
    distractors: Literal["easy", "hard"] = "hard"
    """The options are the results of any equally long action lists, or of the most similar ones."""

    @property
    def required_fields(self) -> Sequence[str]:
        return ("start", "actions", "options") if self.format == "choice" else ("start", "actions")

    def draw(self, sampler: PathSampler) -> Iterator[Evidence]:
        scene_data = sampler.scene_data
        source = self._choices if self.format == "choice" else self._segments
        streams = {length: source(length, sampler) for length in self.length.all}
        for evidence in sampler.by_length(self.length.all, lambda n: next(streams[n], None)):
            if scene_data.scene.settings.stochastic:
                ends = outcomes_of(evidence, scene_data)
                probability = round(scene_data.probability_of(evidence.target, ends), 6)
                evidence = evidence._replace(details={**evidence.details, "chance": probability})
            yield evidence

    def check(self, evidence: Evidence, scene_data: SceneData) -> None:
        outcomes = outcomes_of(evidence, scene_data)
        probability = scene_data.probability_of(evidence.target, outcomes)
        least_lead = MARGIN if self.format == "open" else -MARGIN  # a written answer has no tie
        require(_lead(evidence, scene_data) > least_lead, "its target is not the likeliest end")
        is_stated = abs(evidence.details.get("chance", 1) - probability) < 1e-5
        require(is_stated, f"its probability is {probability}")
        if self.format == "open":
            truth = self.describe(_knowable(evidence.target, evidence, scene_data), scene_data)
            require(evidence.answer == truth, f"the state that follows is: {truth}")
            return
        right, wrong = split_options(evidence.options, evidence.answer)
        require(right == evidence.target, f"option {evidence.answer} is not its target")
        for node in wrong:
            claims = _knowable(node, evidence, scene_data)
            is_wrong = _probability(claims, outcomes, scene_data) < probability - MARGIN
            require(is_wrong, f"the distractor {node} is as likely as its answer")

    def check_quality(self, evidence: Evidence, scene_data: SceneData) -> None:
        """Each option must be as fair an answer as the right one."""
        rivals = [evidence]
        if self.format == "choice":
            paths = zip(evidence.options or (), evidence.details["paths"], strict=True)
            rivals = [
                Evidence(evidence.source, node, path["actions"], "", details=path)
                for node, path in paths
            ]
            right, _ = split_options(rivals, evidence.answer)
            require(right.path == evidence.path, "its answer has another option's actions")
        for rival in rivals:
            is_fair = len(rival.path.actions) == len(evidence.path.actions)
            require(is_fair and _is_fair(rival, scene_data), f"{rival.actions} is no fair question")
        pairs = itertools.combinations(rivals, 2)
        require(all(_differ(*pair, scene_data) for pair in pairs), "two of its options could agree")

    def explain(self, evidence: Evidence, scene_data: SceneData) -> list[list[Claim]]:
        return [reasons.predict(evidence, scene_data)]

    def write(self, evidence: Evidence, scene_data: SceneData, template: str) -> list[Message]:
        fields: dict[str, Any] = {"start": scene_data.show(evidence.source), "options": ""}
        fields["actions"], notation = (
            format_actions(evidence.path.actions),
            self.notation(scene_data),
        )
        if evidence.options is None:
            note = f"{notation} {_LIKELIEST}" if scene_data.scene.settings.stochastic else notation
            return passage_question(
                evidence, scene_data, template, "STATE", note, "prediction", **fields
            )
        options = (_knowable(node, evidence, scene_data) for node in evidence.options)
        fields["options"] = list_options([self.describe(facts, scene_data) for facts in options])
        reply, reasoning = f"answer({evidence.answer})", reasoning_of(evidence)
        system, *rest = question(
            evidence, scene_data, template, reply, "answer(LETTER)", reasoning, _LIKELIEST, **fields
        )
        return [system._replace(content=f"{system.content} {notation}"), *rest]

    def accepts(self, reply: str, evidence: Evidence, scene_data: SceneData) -> bool | None:
        if self.format == "choice":
            return super().accepts(reply, evidence, scene_data)
        facts = _knowable(evidence.target, evidence, scene_data)
        return self.matches(reply, "prediction", facts, scene_data)

    def _segments(self, length: int, sampler: PathSampler) -> Iterator[Evidence]:
        """Open questions about what episodes did."""
        scene_data, tried = sampler.scene_data, set()
        starts = [(r, i) for r in scene_data.episode_paths() for i in range(len(r.actions))]
        for rollout, offset in sampler.rng.sample(starts, len(starts)):
            evidence = segment(rollout, offset, length)
            if evidence and evidence.path not in tried and sampler.is_fresh(*evidence.path[:2]):
                tried.add(evidence.path)
                if scene_data.is_usable(evidence.source) and _is_fair(evidence, scene_data):
                    facts = _knowable(evidence.target, evidence, scene_data)
                    yield evidence._replace(answer=self.describe(facts, scene_data))

    def _choices(self, length: int, sampler: PathSampler) -> Iterator[Evidence]:
        is_fair, differ = (
            functools.partial(rule, scene_data=sampler.scene_data) for rule in (_is_fair, _differ)
        )
        branches = Branches(sampler, is_fair, differ, similar=self.distractors == "hard")
        while rivals := branches.rivals(length, fewest=len(LETTERS)):
            answer, *wrong = rivals
            rivals, letter = sampler.shuffle_options(answer, wrong)
            paths = [{"actions": rival.actions, **rival.details} for rival in rivals]
            options, details = [r.target for r in rivals], {**answer.details, "paths": paths}
            yield answer._replace(answer=letter, options=options, details=details)


def _knowable(node: str, evidence: Evidence, scene_data: SceneData) -> Sequence[Fact]:
    """What can be said of a node by someone who has seen only the start."""
    start = scene_data.state(evidence.source)
    return fact_scene(scene_data).foreseeable(scene_data.state(node), [start])


def _lead(evidence: Evidence, scene_data: SceneData) -> float:
    """How much likelier the target is than any other end."""
    outcomes, node = outcomes_of(evidence, scene_data), scene_data.scene.node
    rival = max((p for state, p in outcomes.items() if node(state) != evidence.target), default=0)
    return scene_data.probability_of(evidence.target, outcomes) - rival


def _is_fair(evidence: Evidence, scene_data: SceneData) -> bool:
    """Whether the start shows enough to predict the target."""
    # A camera does not show what blocks a move that goes back or to one side.
    if isinstance(scene_data.scene, Viewpoints):
        steps = itertools.pairwise(states_along(evidence, scene_data))
        if any(before == after for before, after in steps):
            return False
    is_likeliest = _lead(evidence, scene_data) > MARGIN
    return is_likeliest and bool(_knowable(evidence.target, evidence, scene_data))


def _differ(first: Evidence, second: Evidence, scene_data: SceneData) -> bool:
    return _rules_out(first, second, scene_data) and _rules_out(second, first, scene_data)


def _rules_out(answer: Evidence, other: Evidence, scene_data: SceneData) -> bool:
    """Whether the other option is less likely, and misplaces a thing that the answer names."""
    truth, claims = (_knowable(e.target, answer, scene_data) for e in (answer, other))
    false = {thing for thing, _ in unmatched(claims, truth, fact_scene(scene_data).terms)}
    if false.isdisjoint(thing for thing, _ in truth):
        return False
    outcomes = outcomes_of(answer, scene_data)
    probability = scene_data.probability_of(answer.target, outcomes)
    return _probability(claims, outcomes, scene_data) < probability - MARGIN


def _probability(
    claims: Sequence[Fact], outcomes: dict[str, float], scene_data: SceneData
) -> float:
    """That all of the claims come true."""
    scene = fact_scene(scene_data).unfiltered
    return sum(
        p for end, p in outcomes.items() if not unmatched(claims, scene.facts(end), scene.terms)
    )
