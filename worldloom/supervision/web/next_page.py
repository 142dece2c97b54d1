"""Given a page and an action, choose or write the page that follows."""

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, ClassVar, Literal

from worldloom.core.abilities import HasState
from worldloom.core.observations import Message, Observation
from worldloom.core.pages import Pages
from worldloom.supervision.dataset import require
from worldloom.supervision.evidence import Evidence
from worldloom.supervision.grading.answers import read_passage
from worldloom.supervision.graph_dataset import GraphDataset, split_options
from worldloom.supervision.sampling import LETTERS, PathSampler
from worldloom.supervision.scene_data import SceneData
from worldloom.supervision.templates import list_options, question
from worldloom.supervision.web.steps import Step, address_of, check_taken, pages_of, steps_of
from worldloom.supervision.world_model.base import passage_question

_BLANK = "…"
_WORD = re.compile(r"(?<![^\W_]|\[)[^\W_]+")  # but not the number of a control, as in [7]
_BLANKS = re.compile(f"{_BLANK}(?:[ +_-]{_BLANK})+")
_BLANK_NOTE = f"In the options, {_BLANK} hides words that would give the answer away."


class NextPage(GraphDataset):
    """Given a page and an action, choose or write the page that follows."""

    needs: ClassVar[Sequence[type]] = (HasState, Pages)
    allows_stochastic: ClassVar[bool] = True  # its questions ask what did follow
    optional_fields: ClassVar[Sequence[str]] = ("options",)
    wordings: ClassVar[Sequence[str]] = (
        "The browser showed this:\n{start}\nWhat did it show after {action}?\n{options}",
        "Before:\n{start}\nAction: {action}\nGive the page that followed.\n{options}",
        "{start}\nOn this page, the user did {action}. What came next?\n{options}",
        "You are on this page:\n{start}\nPredict the result of {action}.\n{options}",
        "An agent is about to do {action} here:\n{start}\nWhat will it see then?\n{options}",
        "Current page:\n{start}\nInput: {action}\nNext page?\n{options}",
        "I have this open:\n{start}\nIf I do {action}, where will I end up?\n{options}",
        "{start}\nHow does the site respond to {action}?\n{options}",
        "A session log has this page:\n{start}\nThen it has {action}. What follows?\n{options}",
        "Imagine doing {action} on the page below.\n{start}\nWhat appears?\n{options}",
        "Look at the page.\n{start}\nWork out what the window shows after {action}.\n{options}",
        "Act as the browser. It shows:\n{start}\nand it is told to do {action}.\n{options}",
        "What comes of {action} on the following page?\n{start}\n{options}",
    )

    format: Literal["choice", "open"] = "choice"
    """Whether the page is chosen among four, or its text written out."""

    @property
    def required_fields(self) -> Sequence[str]:
        return ("start", "action", "options") if self.format == "choice" else ("start", "action")

    def draw(self, sampler: PathSampler) -> Iterator[Evidence]:
        scene_data = sampler.scene_data
        episodes = {
            s: r.episode for r in scene_data.episode_paths() for s in steps_of(r, scene_data)
        }
        fresh = {
            (step.source, step.target): step
            for step in sampler.rng.sample([*episodes], len(episodes))
            if sampler.is_fresh(step.source, step.target) and _is_certain(step, scene_data)
        }

        def asking(step: Step, answer: str, **details: Any) -> Evidence:
            details["episode"] = episodes[step]
            return Evidence(step.source, step.target, [step.action], answer, details=details)

        if self.format == "open":
            yield from (asking(step, _text(step.target, scene_data)) for step in fresh.values())
            return
        for rivals in _rival_sets([*fresh.values()], scene_data):
            # Each of them is asked about once, in random order, so no option is likelier.
            for step in sampler.rng.sample(rivals, len(rivals)):
                steps, letter = sampler.shuffle_options(step, [r for r in rivals if r != step])
                evidence = asking(step, letter, steps=steps)
                yield evidence._replace(options=[rival.target for rival in steps])

    def check(self, evidence: Evidence, scene_data: SceneData) -> None:
        require(len(evidence.path.actions) == 1, "it has no single action")
        check_taken([_step_of(evidence)], evidence.details["episode"], scene_data)
        if self.format == "open":
            truth = _text(evidence.target, scene_data)
            require(evidence.answer == truth, "its answer is not its target's text")
            return
        right, wrong = split_options(evidence.options, evidence.answer)
        require(right == evidence.target, f"option {evidence.answer} is not its target")
        for node in wrong:
            require(_differ(node, right, scene_data), f"the distractor {node} is invalid")

    def check_quality(self, evidence: Evidence, scene_data: SceneData) -> None:
        if self.format == "open":
            return
        steps = _rivals_of(evidence)
        right, _ = split_options(steps, evidence.answer)
        is_own = right == _step_of(evidence) and [s.target for s in steps] == evidence.options
        require(is_own, "its options are not the results of its steps")
        for source, action, target in steps:
            edges = {(edge.action, edge.target) for edge in scene_data.graph.neighbours(source)}
            require((action, target) in edges, f"no episode took {action} to {target}")
        require(_can_be_told_apart(steps, scene_data), "its options differ only in hidden words")

    def measure(self, evidence: Evidence, scene_data: SceneData) -> dict[str, float]:
        starts = {step.source for step in _rivals_of(evidence)}
        return {"starts": float(len(starts))} if starts else {}

    def write(self, evidence: Evidence, scene_data: SceneData, template: str) -> list[Message]:
        start, [action] = scene_data.show(evidence.source), evidence.path.actions
        fields: dict[str, Any] = {"start": start, "action": action, "options": ""}
        if self.format == "open":
            note = "PAGE is the text of the next page."
            return passage_question(evidence, scene_data, template, "PAGE", note, None, **fields)
        # A row of 0.1.0 has no steps, and showed its options whole.
        options: Sequence[Observation | str] = _blanked(_rivals_of(evidence), scene_data) or [
            scene_data.show(node) for node in evidence.options or ()
        ]
        fields["options"], reply = list_options(options), f"answer({evidence.answer})"
        note = "The site may since have changed."
        system, *rest = question(
            evidence, scene_data, template, reply, "answer(LETTER)", "", note, **fields
        )
        return [system._replace(content=f"{system.content} {_BLANK_NOTE}"), *rest]

    def accepts(self, reply: str, evidence: Evidence, scene_data: SceneData) -> bool | None:
        if self.format == "choice":
            return super().accepts(reply, evidence, scene_data)
        page = read_passage(reply)
        return None if page is None else page.split() == evidence.answer.split()


def _rival_sets(steps: list[Step], scene_data: SceneData) -> Iterator[list[Step]]:
    """Disjoint sets of four steps, which share their start where episodes have branched enough.

    The others all stay at one address or all leave theirs, or an option would resemble its start.
    """

    def address_kept(step: Step) -> str | None:
        before, after = (address_of(node, scene_data) for node in (step.source, step.target))
        return before if before == after else None

    effect = functools.cache(functools.partial(_effect, scene_data=scene_data))
    groupings: tuple[Callable[[Step], Hashable], ...] = (lambda step: step.source, address_kept)
    for group_of in groupings:
        groups: dict[Hashable, dict[Hashable, list[Step]]] = defaultdict(lambda: defaultdict(list))
        for step in steps:
            groups[group_of(step)][effect(step)].append(step)
        used = set()
        for by_effect in groups.values():
            while len(queues := [queue for queue in by_effect.values() if queue]) >= len(LETTERS):
                rivals = [queue.pop() for queue in sorted(queues, key=len)[-len(LETTERS) :]]
                if _can_be_told_apart(rivals, scene_data):
                    used.update(rivals)
                    yield rivals
        steps = [step for step in steps if step not in used]


def _can_be_told_apart(steps: Sequence[Step], scene_data: SceneData) -> bool:
    effects = {_effect(step, scene_data) for step in steps}
    pairs = ((a.target, b.target) for n, a in enumerate(steps) for b in steps[:n])
    are_distinct = len(effects) == len(set(_blanked(steps, scene_data))) == len(steps)
    return are_distinct and all(_differ(*pair, scene_data) for pair in pairs)


def _blanked(steps: Sequence[Step], scene_data: SceneData) -> list[str]:
    """The steps' results, without any word that one of their actions brings along."""
    words = (pages_of(scene_data).words_of(scene_data.state(s.source), s.action) for s in steps)
    hidden = {*map(_stem, _WORD.findall(" ".join(words)))}

    def blank(word: re.Match[str]) -> str:
        return _BLANK if _stem(word[0]) in hidden else word[0]

    return [_BLANKS.sub(_BLANK, _WORD.sub(blank, _text(s.target, scene_data))) for s in steps]


def _stem(word: str) -> str:
    return word.casefold().removesuffix("s")


def _is_certain(step: Step, scene_data: SceneData) -> bool:
    """Whether the step shows a change, and has never led elsewhere, which would make it luck."""
    exits = scene_data.graph.neighbours(step.source)
    has_strayed = any(edge.action == step.action and edge.target != step.target for edge in exits)
    return not (has_strayed or scene_data.look_the_same(step.source, step.target))


def _effect(step: Step, scene_data: SceneData) -> Hashable:
    before, after = scene_data.state(step.source), scene_data.state(step.target)
    return pages_of(scene_data).effect_of(before, step.action, after)


def _differ(node: str, other: str, scene_data: SceneData) -> bool:
    same_text = _text(node, scene_data) == _text(other, scene_data)
    return scene_data.is_usable(node) and not (same_text or scene_data.look_the_same(node, other))


def _step_of(evidence: Evidence) -> Step:
    return Step(evidence.source, evidence.path.actions[0], evidence.target)


def _rivals_of(evidence: Evidence) -> list[Step]:
    return [Step(*step) for step in evidence.details.get("steps", ())]


def _text(node: str, scene_data: SceneData) -> str:
    return pages_of(scene_data).page_text(scene_data.state(node))
