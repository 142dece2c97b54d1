"""Tell where a view was taken from other views and the map, without going there."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Annotated, ClassVar, cast

import numpy as np
from pydantic import Field

from worldloom.core.abilities import ORDINARY, Dynamics, HasState
from worldloom.core.explanations import Claim
from worldloom.core.observations import Message, joined
from worldloom.core.viewpoints import Places
from worldloom.supervision.dataset import require
from worldloom.supervision.evidence import Evidence
from worldloom.supervision.explanations import reasoning_of, reasons
from worldloom.supervision.quality import OTHER_RENDERER
from worldloom.supervision.sampling import PathSampler
from worldloom.supervision.scene_data import SceneData
from worldloom.supervision.templates import question
from worldloom.supervision.views.base import ViewQuestion

_CANDIDATES = 24
_MISSES_BEFORE_GIVING_UP = 100
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")


class Locate(ViewQuestion):
    """Tell where a view was taken from other views and the map, without going there."""

    needs: ClassVar[Sequence[type]] = (HasState, Dynamics, Places)
    required_fields: ClassVar[Sequence[str]] = ("target", "views")
    wordings: ClassVar[Sequence[str]] = (
        "Target view: {target}\n{map}\nFor reference:\n{views}\nWhere was the target view taken?",
        "{map}\nWhat is known so far:\n{views}\nGive the pose of this view: {target}",
        "{map}\nYou have seen:\n{views}\nWithout moving, work out the pose of: {target}",
        "Find the pose of this view: {target}\nFor reference:\n{views}\n{map}",
        "{map}\nHere is the scene, seen from nearby:\n{views}\n"
        "From which pose does it look like this? {target}",
        "A camera took this image: {target}\nUse the following to place it.\n{views}\n{map}",
        "{map}\nReference:\n{views}\nQuery: {target}\n"
        "Estimate the position and orientation of the query.",
        "I am lost, and I see this: {target}\nEarlier I recorded:\n{views}\n{map}\n"
        "What is my pose?",
        "{map}\nWith a known pose:\n{views}\nWith an unknown pose: {target}\n"
        "Fill in the missing pose.",
        "Where must a camera be, and where must it point, to see this? {target}\n{map}\n"
        "Evidence:\n{views}",
        "{map}\nA log holds:\n{views}\nOne more entry has lost its pose: {target}\n"
        "Recover that pose.",
        "Localise this view: {target}\n{map}\nIt overlaps what is shown below.\n{views}",
        "{map}\nStudy the following.\n{views}\nThen say where this was taken: {target}",
        "An agent now sees this: {target}\nIts memory holds:\n{views}\n{map}\nWhich pose is it at?",
    )

    views: Annotated[int, Field(ge=1, le=8)] = 3
    """How many other views are shown. Neither they nor their means are within the tolerance."""
    seen: Annotated[float, Field(gt=0, le=1)] = 0.5
    """The least share of the target's pixels whose surfaces the other views show, by depth."""

    def draw(self, sampler: PathSampler) -> Iterator[Evidence]:
        scene_data, misses = sampler.scene_data, 0
        while misses < _MISSES_BEFORE_GIVING_UP:
            misses += 1
            for target in sampler.usable_nodes(1):
                if views := self._references(target, sampler):
                    misses = 0
                    answer = _places(scene_data).answer_for(scene_data.state(target))
                    yield Evidence(views[0], target, None, answer, details={"views": views})

    def check(self, evidence: Evidence, scene_data: SceneData) -> None:
        target, views = evidence.target, evidence.details["views"]
        require(all(map(scene_data.is_usable, [target, *views])), "it shows an unusable view")
        require(
            all(_is_apart(view, target, scene_data) for view in views), "a view is at the target"
        )
        answer = _places(scene_data).answer_for(scene_data.state(target))
        require(evidence.answer == answer, f"the target is at {answer}")
        seen = _share_seen(target, views, scene_data)
        require(seen >= self.seen - OTHER_RENDERER, f"only {seen:.0%} of the target was seen")

    def check_quality(self, evidence: Evidence, scene_data: SceneData) -> None:
        target, views = evidence.target, evidence.details["views"]
        require(all(_is_ordinary(n, scene_data) for n in (target, *views)), "it shows an odd view")
        least = self.overlap - OTHER_RENDERER
        do_overlap = all(_overlaps(view, target, scene_data, least) for view in views)
        require(do_overlap, "a view shares too little with the target")
        require(not _is_guessable(target, views, scene_data), "its views' positions give it away")

    def measure(self, evidence: Evidence, scene_data: SceneData) -> dict[str, float]:
        seen = _share_seen(evidence.target, evidence.details["views"], scene_data)
        return super().measure(evidence, scene_data) | {"seen": seen}

    def explain(self, evidence: Evidence, scene_data: SceneData) -> list[list[Claim]]:
        return [reasons.locate(evidence, evidence.details["views"], scene_data)]

    def write(self, evidence: Evidence, scene_data: SceneData, template: str) -> list[Message]:
        views = [
            _places(scene_data).describe(scene_data.state(v)) for v in evidence.details["views"]
        ]
        return question(
            evidence,
            scene_data,
            template,
            reply=evidence.answer,
            example="answer(POSE)",
            reasoning=reasoning_of(evidence),
            target=scene_data.show(evidence.target),
            views=joined(*views, separator="\n"),
        )

    def _references(self, target: str, sampler: PathSampler) -> list[str] | None:
        scene_data = sampler.scene_data
        # This comes first, since it is what tells the user that the scene has no mesh.
        if _share_seen(target, [target], scene_data) < self.seen or not _suits(target, scene_data):
            return None
        nearby, views = scene_data.nearest(target, _CANDIDATES), list[str]()
        for node in sampler.rng.sample(nearby, len(nearby)):
            if (
                (views or sampler.is_fresh(node, target))
                and not _is_guessable(target, [*views, node], scene_data)
                and _suits(node, scene_data)
                and _overlaps(node, target, scene_data, self.overlap)
            ):
                views.append(node)
                if len(views) == self.views:
                    return views if _share_seen(target, views, scene_data) >= self.seen else None
        return None


def _places(scene_data: SceneData) -> Places:
    return cast(Places, scene_data.scene)


def _is_apart(node: str, target: str, scene_data: SceneData) -> bool:
    return not scene_data.is_near(scene_data.state(node), [scene_data.state(target)])


def _is_ordinary(node: str, scene_data: SceneData) -> bool:
    return scene_data.scene.appeal(scene_data.state(node)) >= ORDINARY


def _suits(node: str, scene_data: SceneData) -> bool:
    return _is_ordinary(node, scene_data) and scene_data.is_clear(node)


def _overlaps(node: str, target: str, scene_data: SceneData, least: float) -> bool:
    return scene_data.overlaps(scene_data.state(node), scene_data.state(target), least)


def _is_guessable(target: str, views: Sequence[str], scene_data: SceneData) -> bool:
    """Whether one view's position, or the mean of several, is right with the right orientation.

    An answer's first three numbers are its position.
    """
    places, state = _places(scene_data), scene_data.state(target)

    def numbers(node: str) -> list[float]:
        return [*map(float, _NUMBER.findall(places.answer_for(scene_data.state(node))))]

    positions, orientation = [numbers(view)[:3] for view in views], numbers(target)[3:]
    subsets = (s for n in range(len(views)) for s in itertools.combinations(positions, n + 1))
    guesses = (places.state_for([*np.mean(s, axis=0).tolist(), *orientation]) for s in subsets)
    return scene_data.is_near(state, filter(None, [*map(scene_data.state, views), *guesses]))


def _share_seen(target: str, views: Sequence[str], scene_data: SceneData) -> float:
    return _places(scene_data).share_seen(scene_data.state(target), [*map(scene_data.state, views)])
