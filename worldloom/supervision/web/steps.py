"""The steps between pages that stored episodes took, which are the only ones that are known."""

from collections.abc import Iterable
from typing import NamedTuple, cast

from worldloom.core.environment import is_answer
from worldloom.core.pages import Pages
from worldloom.supervision.dataset import require
from worldloom.supervision.scene_data import EpisodePath, SceneData


class Step(NamedTuple):
    source: str
    action: str
    target: str


def pages_of(scene_data: SceneData) -> Pages:
    return cast(Pages, scene_data.scene)


def address_of(node: str, scene_data: SceneData) -> str:
    return pages_of(scene_data).address(scene_data.state(node))


def steps_of(rollout: EpisodePath, scene_data: SceneData) -> list[Step]:
    """Those that changed the page, and would do the same however it had been reached."""
    return [
        step
        for step in map(Step, rollout.nodes, rollout.actions, rollout.nodes[1:])
        if step.source != step.target
        and not (is_answer(step.action) or pages_of(scene_data).uses_history(step.action))
        and scene_data.is_usable(step.source)
        and scene_data.is_usable(step.target)
    ]


def check_taken(steps: Iterable[Step], episode: str, scene_data: SceneData) -> None:
    rollout = scene_data.episode_path(episode)
    taken = set(steps_of(rollout, scene_data) if rollout else ())
    require(taken.issuperset(steps), f"episode {episode} did not take these steps")
