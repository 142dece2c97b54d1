"""Arguments for the three questions about a path: where it ends, how it went, and how to go on.

A scene with facts is argued about in its own terms. Any other scene's states are camera views.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import cast

from worldloom.core.abilities import Dynamics, HasFacts
from worldloom.core.environment import Scene, is_answer
from worldloom.core.explanations import Claim, Explains, counted, listed
from worldloom.core.geometry import MEASURED_WIDTH, NamedObject, ViewGeometry
from worldloom.core.settings import Json
from worldloom.core.viewpoints import HasObjects, Viewpoints
from worldloom.supervision.evidence import Evidence
from worldloom.supervision.explanations import facts, motion
from worldloom.supervision.scene_data import SceneData

_LONGEST_PLAN = 10  # actions; a dialogue has paths of up to 8, and a mistake adds to that
_SEARCH = "I see too little of the target from here, so I look around."
_UNCHANGED = "Nothing that I can see changes."


def predict(evidence: Evidence, scene_data: SceneData) -> list[Claim]:
    """From the start and the actions to their result, and to the option that gives it."""
    start, end = map(scene_data.state, evidence.path[:2])
    actions = evidence.path.actions
    if not _has_own_terms(scene_data.scene):
        first, second = _views(scene_data, start, end)
        parts = motion.motion_between(first, second)
        text = f"With {_in_order(actions)}, the camera {motion.motion_text(parts, 'should')}."
        claims = [Claim("motion", parts, text), *motion.signs_of(parts)]
        claims += motion.shifts(first, second, _objects(scene_data), "should")
    else:
        claims = effects(scene_data.scene, start, actions, end)
    return claims + _option(evidence)


def infer(evidence: Evidence, scene_data: SceneData) -> list[Claim]:
    """From the start and the end to the actions between them, and to the option that fits."""
    scene, actions = scene_data.scene, evidence.path.actions
    start, end = map(scene_data.state, evidence.path[:2])
    if not _has_own_terms(scene):
        claims = compare(scene_data, start, end, "did")
    else:
        claims = _changes(scene, start, end)
        claims += effects(scene, start, actions, end) if isinstance(scene, Explains) else []
    text = f"That takes {counted(len(actions), 'action')}: {_in_order(actions)}."
    return [*claims, Claim("path", {"actions": actions}, text), *_option(evidence)]


def locate(evidence: Evidence, references: Sequence[str], scene_data: SceneData) -> list[Claim]:
    """From the reference view that shares most with the target to the target's pose."""
    target, states = scene_data.state(evidence.target), [*map(scene_data.state, references)]
    overlaps = [scene_data.overlap(state, target) or 0 for state in states]
    best = overlaps.index(max(overlaps))
    opening = f"I compare the target with reference view {best + 1}, which shares most with it."
    closing = "Applying that motion to the reference view's pose gives the target's pose."
    return [
        Claim("reference", {"node": references[best]}, opening),
        *compare(scene_data, states[best], target, "did"),
        Claim("pose", {"answer": evidence.answer}, closing),
    ]


def towards(
    scene_data: SceneData,
    here: str,
    goal: str,
    move: Sequence[str],
    instance: Json,
    is_search: bool = False,
) -> list[Claim]:
    """From the present state and the goal to one turn's actions, or to its answer.

    The reasons for a search say nothing of where the goal is.
    """
    scene = scene_data.scene
    if is_search:
        claims = [*_in_target(scene_data, goal), Claim("search", {}, _SEARCH)]
    elif _has_own_terms(scene):
        actions = [action for action in move if not is_answer(action)]
        [end] = scene.distribution(here, actions)
        rest = scene.shortest(end, goal, _LONGEST_PLAN)
        plan = [*actions, *(rest or ())]
        is_good = rest is not None and scene.shortest(here, goal, len(plan) - 1) is None
        return justify(scene, here, move, end, plan if is_good else (), instance)
    elif motion.motion_between(*_views(scene_data, here, goal)):
        claims = compare(scene_data, here, goal, "must")
    else:
        claims = [Claim("motion", {}, "My view matches the target view.")]
    if is_answer(move[-1]):
        return [*claims, Claim("pose", {"answer": move[-1]}, "That gives the target's pose.")]
    return [*claims, Claim("path", {"actions": move}, f"I take {_in_order(move)}.")]


def justify(
    scene: Scene, here: str, move: Sequence[str], end: str, plan: Sequence[str], instance: Json
) -> list[Claim]:
    """Why a turn's actions suit the task, and what they do. `plan` is empty for a poor move."""
    is_explained = plan and isinstance(scene, Explains)
    aims = cast(Explains, scene).why_chosen(here, plan, instance) if is_explained else ()
    return [*aims, *effects(scene, here, [a for a in move if not is_answer(a)], end)]


def compare(scene_data: SceneData, start: str, end: str, mood: motion.Mood) -> list[Claim]:
    """How the things in two views differ, and the camera's motion that this implies."""
    first, second = _views(scene_data, start, end)
    shifts = motion.shifts(first, second, _objects(scene_data), mood)
    parts = motion.motion_between(first, second)
    text = f"{'So the' if shifts else 'The'} camera {motion.motion_text(parts, mood)}."
    return [*shifts, *motion.signs_of(parts), Claim("motion", parts, text)]


def effects(scene: Scene, start: str, actions: Sequence[str], end: str) -> list[Claim]:
    """Why actions lead to `end`. A scene that gives no reasons has only its facts to compare."""
    if not (isinstance(scene, Explains) and isinstance(scene, Dynamics)):
        return _changes(scene, start, end) or [Claim("unchanged", {}, _UNCHANGED)]
    steps, state = [], start
    for action in actions:
        steps.append(scene.why_outcome(state, action))
        state = next((after for after, _ in scene.outcomes(state, action)), state)
    claims = [*_without_repeats(steps)]
    if scene.settings.stochastic and actions:
        probability = round(scene.distribution(start, actions).get(end, 0), 6)
        which = "that result" if state == end else "the likeliest result is another, and"
        text = f"Over all that may happen, {which} has a probability of {100 * probability:.3g}%."
        claims.append(Claim("probability", {"value": probability}, text))
    return claims


def _in_target(scene_data: SceneData, goal: str) -> Iterator[Claim]:
    """What to look for, in a scene whose task shows the target view."""
    if _has_own_terms(scene_data.scene):
        return
    [view] = _views(scene_data, goal)
    if names := motion.largest_objects(view, _objects(scene_data)):
        shown = listed([f"the {name}" for name in dict.fromkeys(names.values())])
        yield Claim("in_target", {"objects": [*names]}, f"The target view shows {shown}.")


def _without_repeats(steps: Sequence[Sequence[Claim]]) -> Iterator[Claim]:
    for claims, group in itertools.groupby(steps):
        yield from claims
        if repeats := len([*group]) - 1:
            rest = "action" if repeats == 1 else f"{repeats} actions"
            yield Claim("repeats", {"count": repeats}, f"The same goes for the next {rest}.")


def _changes(scene: Scene, start: str, end: str) -> list[Claim]:
    if not isinstance(scene, HasFacts):
        return []
    return facts.changes(scene.facts(start), scene.foreseeable(end, [start]), scene.terms)


def _option(evidence: Evidence) -> list[Claim]:
    text = f"Option {evidence.answer} fits that."
    return [Claim("option", {"letter": evidence.answer}, text)] if evidence.options else []


def _has_own_terms(scene: Scene) -> bool:
    return isinstance(scene, Explains | HasFacts)


def _views(scene_data: SceneData, *states: str) -> list[ViewGeometry]:
    """Without its mesh the scene raises, so that `verify` does not take claims to be false."""
    scene = cast(Viewpoints, scene_data.scene)
    return [scene_data.geometry(s) or scene.geometry(s, MEASURED_WIDTH) for s in states]


def _objects(scene_data: SceneData) -> Mapping[int, NamedObject]:
    scene = scene_data.scene
    return scene.named_objects if isinstance(scene, HasObjects) else {}


def _in_order(actions: Sequence[str]) -> str:
    return ", then ".join(actions)
