"""Judging a reply to any stored sample: to its one question, or to a turn of its dialogue.

A turn is asked with the stored conversation before it as its context.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from worldloom.core.abilities import Dynamics, Offsets
from worldloom.core.environment import is_answer
from worldloom.core.errors import InputError
from worldloom.core.viewpoints import Places
from worldloom.supervision.dataset import Dataset
from worldloom.supervision.evidence import Evidence
from worldloom.supervision.grading.answers import (
    answer_part,
    read_actions,
    read_letter,
    read_passage,
)
from worldloom.supervision.grading.labels import is_at, matches_text, names_place
from worldloom.supervision.graph_dataset import GraphDataset
from worldloom.supervision.sampling import LETTERS
from worldloom.supervision.scene_data import SceneData

Sample = Mapping[str, Any]

_FARTHEST_GOAL = 8  # actions; a longer search would take seconds for each reply


class _Position(NamedTuple):
    """The state before a turn, and the state that its dialogue heads for."""

    state: str
    goal: str


def grade_reply(
    dataset: Dataset, sample: Sample, reply: str, turn: int | None, scene_data: SceneData
) -> float | None:
    """A reply's score from 0 to 1. Turns count from 1, and None is the last."""
    answer = answer_part(reply, scene_data.scene)
    stored = [m["content"] for m in sample.get("messages", ()) if m["role"] == "assistant"]
    if turn is not None and not 1 <= turn <= len(stored):
        raise InputError(f"sample {sample['id']} has {len(stored)} replies, and no turn {turn}")
    turn = turn or len(stored)
    if isinstance(dataset, GraphDataset) and turn == len(stored) and _grades_itself(dataset):
        score = dataset.grade(answer, Evidence.of(sample), scene_data)
        if not (score is None or 0 <= score <= 1):
            raise ValueError(f"'{dataset.kind}' gave the score {score}, which is not from 0 to 1")
        return score
    *earlier, label = (answer_part(text, scene_data.scene) for text in stored[:turn])
    if isinstance(dataset, GraphDataset):
        position = _position_in_dialogue(sample, earlier, scene_data)
    else:
        position = _position_in_episode(sample, turn, label, scene_data)
    verdict = _matches_turn(answer, label, position, scene_data)
    return None if verdict is None else float(verdict)


def _grades_itself(dataset: GraphDataset) -> bool:
    """The default hooks know one question. A dialogue kind's own judge its last turn."""
    kind = type(dataset)
    has_defaults = (kind.accepts, kind.grade) == (GraphDataset.accepts, GraphDataset.grade)
    return not (dataset.is_dialogue and has_defaults)


def _matches_turn(
    reply: str, label: str, position: _Position | None, scene_data: SceneData
) -> bool | None:
    scene = scene_data.scene
    if (shown := read_actions(label, scene)) is None:  # a choice among moves, or no action at all
        if expected := read_letter(label, len(LETTERS)):
            letter = read_letter(reply, len(LETTERS))
            return None if letter is None else letter == expected
        return matches_text(reply, read_passage(label) or label)
    actions = read_actions(reply, scene)
    if actions == shown:
        return True
    if isinstance(scene, Places) and (actions is None or is_answer(actions[-1])):
        place = scene.answer_for(position.goal) if position else shown[-1]
        if is_answer(place):
            return names_place(actions[-1] if actions else reply, place, scene)
    if actions is None:
        return None
    return bool(position and _is_as_good(actions, shown, position, scene))


def _is_as_good(
    actions: Sequence[str], shown: Sequence[str], position: _Position, scene: Dynamics
) -> bool:
    """Whether actions end where the stored turn does, or begin a shortest path to the goal."""
    if is_answer(actions[-1]):
        return False
    state, goal = position
    end = _after(state, actions, scene)
    if not is_answer(shown[-1]) and is_at(end, _after(state, shown, scene), scene):
        return True
    path = scene.settings.has_distances and scene.shortest_near(state, goal, _FARTHEST_GOAL)
    if not path or len(actions) > len(path):
        return False
    return scene.shortest_near(end, goal, len(path) - len(actions)) is not None


def _position_in_dialogue(
    sample: Sample, earlier: Sequence[str], scene_data: SceneData
) -> _Position | None:
    if not _can_replay(scene_data):
        return None
    # Where moves are chosen by letter, only the details hold them.
    turns = json.loads(sample["details"]).get("turns")
    turns = turns or [read_actions(text, scene_data.scene) or () for text in earlier]
    start, goal = scene_data.state(sample["source"]), scene_data.state(sample["target"])
    actions = [action for move in turns[: len(earlier)] for action in move]
    return _Position(_after(start, actions, scene_data.scene), goal)


def _position_in_episode(
    sample: Sample, turn: int, label: str, scene_data: SceneData
) -> _Position | None:
    """None unless the sample's turn is its episode's turn of that number."""
    scene = scene_data.scene
    path = scene_data.episode_path(json.loads(sample["details"])["episode"])
    if not (path and _can_replay(scene_data) and turn <= len(path.turns)):
        return None
    if tuple(path.turns[turn - 1]) != read_actions(label, scene):
        return None
    state = scene_data.state(path.nodes[sum(map(len, path.turns[: turn - 1]))])
    if isinstance(scene, Offsets) and path.instance:
        return _Position(state, scene.goal_of(path.instance))
    return _Position(state, scene_data.state(path.nodes[-1]))


def _can_replay(scene_data: SceneData) -> bool:
    return isinstance(scene_data.scene, Dynamics) and not scene_data.scene.settings.stochastic


def _after(state: str, actions: Sequence[str], scene: Dynamics) -> str:
    moves = [action for action in actions if not is_answer(action)]
    return next(iter(scene.distribution(state, moves)))
