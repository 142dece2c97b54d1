"""Judging a reply to a one-turn question, by the form of its label."""

import math
import re
import string
from collections.abc import Mapping, Sequence
from typing import Any

from worldloom.agents.replies import format_actions
from worldloom.core.abilities import Dynamics, HasFacts
from worldloom.core.environment import Scene, is_answer
from worldloom.core.facts import Fact, same_facts
from worldloom.core.representations import Representation, parse_facts, write_facts
from worldloom.core.viewpoints import Places
from worldloom.supervision.evidence import Evidence
from worldloom.supervision.formats import bare_answer
from worldloom.supervision.grading.answers import (
    numbers_in,
    read_actions,
    read_letter,
    read_number,
    read_numbers,
    read_passage,
    read_words,
    read_yes_or_no,
    words_of,
)
from worldloom.supervision.scene_data import SceneData

_TIE = 1e-9  # probabilities that differ by less are equal but for rounding
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
_DECORATION = re.compile(r"\*\*|^\W*(?:answer\W*:|\d+\. |[-*•] )", re.IGNORECASE | re.MULTILINE)


def matches_label(reply: str, evidence: Evidence, scene_data: SceneData) -> bool | None:
    """Judge a reply as a letter, an action list, a pose, a number or text, as its label is."""
    scene, label, options = scene_data.scene, evidence.answer, evidence.options
    if options and label in tuple(string.ascii_uppercase[: len(options)]):
        letter = read_letter(reply, len(options)) or _option_named(reply, options, scene)
        return None if letter is None else letter == label
    if evidence.actions and label == format_actions(evidence.actions):
        if (actions := read_actions(reply, scene)) is None:
            return None
        if not isinstance(scene, Dynamics) or is_answer(actions[-1]):
            return actions == evidence.path.actions
        ends, target = scene_data.ends(evidence.source, actions), scene_data.state(evidence.target)
        return len(actions) <= len(evidence.actions) and reaches(ends, target, scene)
    if is_answer(label) and isinstance(scene, Places):
        return names_place(reply, label, scene)
    return matches_text(reply, bare_answer(label))


def matches_text(reply: str, label: str) -> bool | None:
    """Whether a reply says what a label says, whatever its case, markup and punctuation."""
    if _NUMBER.fullmatch(label):
        number = read_number(reply)
        return None if number is None else math.isclose(number, float(label))
    expected = words_of(label)
    if expected in (("yes",), ("no",)):
        word = read_yes_or_no(reply)
        return None if word is None else (word,) == expected
    # A long label may itself hold what would pass for the cue of an answer.
    if expected and words_of(read_passage(reply) or "") == expected:
        return True
    words = read_words(reply)
    return None if words is None else words == expected


def matches_facts(
    reply: str, tag: str, facts: Sequence[Fact], scene: HasFacts, representation: Representation
) -> bool | None:
    """Whether a reply, or its field `tag`, claims these facts and no others, in any order."""
    text, terms = read_passage(reply, tag) or "", scene.terms
    if representation == "natural":  # on a board, these marks are symbols
        text = _DECORATION.sub("", text)
    claims = parse_facts(text, terms, representation)
    if not claims and words_of(text) != words_of(write_facts((), terms, representation)):
        return None
    return same_facts(claims, facts, terms)


def names_place(reply: str, label: str, scene: Scene) -> bool | None:
    """Whether a reply names a place within the scene's tolerance of the one that `label` names."""
    assert isinstance(scene, Places)
    expected = numbers_in(label)
    if not expected:
        return matches_text(reply, bare_answer(label))
    if (given := read_numbers(reply, len(expected))) is None:
        return None
    named, target = scene.state_for(given), scene.state_for(expected)
    if named and target and isinstance(scene, Dynamics):
        return scene.separation(named, target) <= 1
    return given == expected


def reaches(ends: Mapping[str, float], target: str, scene: Scene) -> bool:
    """Whether no end of an action list is likelier than the target."""
    probability = sum(p for state, p in ends.items() if is_at(state, target, scene))
    return probability > max(ends.values()) - _TIE


def is_at(state: str, target: str, scene: Scene) -> bool:
    """Whether a state passes for the target. A task's tolerance would forgive a whole action."""
    if isinstance(scene, Dynamics):
        return scene.shortest_near(state, target, 0) is not None
    if isinstance(scene, HasFacts) and scene.terms.tolerance:
        return same_facts(scene.facts(state), scene.facts(target), scene.terms)
    return scene.key(state) == scene.key(target)


def _option_named(reply: str, options: Sequence[Any], scene: Scene) -> str | None:
    """The letter of the option that a reply writes out in place of its letter."""

    def is_named(option: Any) -> bool | None:
        if isinstance(option, list):
            return read_actions(reply, scene) == tuple(option)
        return matches_text(reply, str(option))

    named = [
        letter for letter, o in zip(string.ascii_uppercase, options, strict=False) if is_named(o)
    ]
    return named[0] if len(named) == 1 else None
