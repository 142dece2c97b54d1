"""Tell where a view was taken from other views and the map, without going there."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Annotated, ClassVar, cast

from pydantic import Field

from worldloom.core.abilities import Dynamics, HasState, Places
from worldloom.core.observations import Message, joined
from worldloom.supervision.dataset import require
from worldloom.supervision.graph_dataset import Evidence, GraphDataset
from worldloom.supervision.sampling import PathSampler
from worldloom.supervision.scene_data import SceneData
from worldloom.supervision.templates import question

_CANDIDATES = 16
_MISSES_BEFORE_GIVING_UP = 40
_OTHER_RENDERER = 0.02  # how far another platform's pixels may move the share


class Locate(GraphDataset):
    """Tell where a view was taken from other views and the map, without going there."""

    needs: ClassVar[Sequence[type]] = (HasState, Dynamics, Places)
    required_fields: ClassVar[Sequence[str]] = ("target", "views")
    wordings: ClassVar[Sequence[str]] = (
        "Target view: {target}\n{map}\nOther views:\n{views}\nWhere was the target view taken?",
        "{map}\nThese views have known poses:\n{views}\nGive the pose of this one: {target}",
        "{map}\nYou have seen:\n{views}\nWithout moving, work out the pose of: {target}",
        "Find the pose of this view: {target}\nFor reference:\n{views}\n{map}",
    )

    views: Annotated[int, Field(ge=1, le=8)] = 3
    """How many other views are shown. None is within the target's tolerance."""
    seen: Annotated[float, Field(gt=0, le=1)] = 0.5
    """The least share of the target's pixels whose surfaces the other views show, by depth."""

    def draw(self, sampler: PathSampler) -> Iterator[Evidence]:
        scene_data, misses = sampler.scene_data, 0
        while misses < _MISSES_BEFORE_GIVING_UP:
            misses += 1
            for target in sampler.usable_nodes(1):
                apart = (n for n in scene_data.nearby(target) if _is_apart(n, target, scene_data))
                candidates = list(itertools.islice(apart, _CANDIDATES))
                if len(candidates) < self.views:
                    continue
                views = sampler.rng.sample(candidates, self.views)
                is_fresh = sampler.is_fresh(views[0], target)
                if is_fresh and _share_seen(target, views, scene_data) >= self.seen:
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
        require(seen >= self.seen - _OTHER_RENDERER, f"only {seen:.0%} of the target was seen")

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
            target=scene_data.show(evidence.target),
            views=joined(*views, separator="\n"),
        )


def _places(scene_data: SceneData) -> Places:
    return cast(Places, scene_data.scene)


def _is_apart(node: str, target: str, scene_data: SceneData) -> bool:
    return not scene_data.is_near(scene_data.state(node), [scene_data.state(target)])


def _share_seen(target: str, views: Sequence[str], scene_data: SceneData) -> float:
    return _places(scene_data).share_seen(scene_data.state(target), [*map(scene_data.state, views)])
