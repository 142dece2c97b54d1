"""The rules that make a question about a path answerable from its two views.

`PathSampler` samples only paths that pass them, and `verify` holds stored samples to them.
"""

import itertools
from collections.abc import Sequence

from worldloom.core.abilities import ORDINARY
from worldloom.supervision.evidence import Path
from worldloom.supervision.scene_data import SceneData

LEAST_OVERLAP = 0.25  # a default camera keeps about 0.3 after look_up, and 0.45 after turn_left
OTHER_RENDERER = 0.02  # how far another platform's pixels may move a measure


def path_problem(
    path: Path, scene_data: SceneData, least_overlap: float, slack: float = 0.0
) -> str | None:
    """Why a correct path makes a poor question, if it does. The cheapest rules come first.

    Measures may miss their limits by `slack`. Rules that need depth hold where there is none.
    """
    start, end = map(scene_data.state, path[:2])
    if not scene_data.is_typical(path.source):
        return "its start is not held as starts are"
    if scene_data.scene.appeal(end) < ORDINARY:
        return "its target is an odd view"
    if (shorter := _shorter_actions(path, scene_data)) is not None:
        return f"{list(shorter)} ends as good as at its target"
    if least_overlap and not scene_data.overlaps(start, end, least_overlap - slack):
        return f"its views share less than {least_overlap:.0%} of their surface"
    if not all(scene_data.is_clear(node, slack) for node in path[:2]):
        return "it shows a view that is unusable or full of holes"
    return "its views look the same" if scene_data.look_the_same(*path[:2]) else None


def is_likeliest_end(scene_data: SceneData, path: Path) -> bool:
    ends = scene_data.ends(path.source, path.actions)
    return scene_data.probability_of(path.target, ends) >= max(ends.values()) - 1e-9


def _shorter_actions(path: Path, scene_data: SceneData) -> Sequence[str] | None:
    """Where no search is possible, at least no two actions may cancel each other."""
    scene, length = scene_data.scene, len(path.actions)
    if scene.settings.has_distances:
        start, end = map(scene_data.state, path[:2])
        return scene.shortest_near(start, end, length - 1)
    for rest in itertools.combinations(path.actions, length - 2) if length > 2 else ():
        if scene_data.probability_of(path.target, scene_data.ends(path.source, rest)) > 0.5:
            return rest
    return None
