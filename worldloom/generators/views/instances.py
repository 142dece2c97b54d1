"""Wrong solutions to an instance, for multiple-choice questions."""

import random

from worldloom.core.settings import Json
from worldloom.generators.views.scene import ViewScene, draw_solution
from worldloom.generators.views.settings import length_of

_RIVALS_TRIED = 400


def draw_rivals(
    scene: ViewScene, instance: Json, count: int, rng: random.Random
) -> list[list[str]]:
    """`count` wrong solutions, or none if the scene has too few.

    They are drawn and checked as solutions are, and are as long, so that their text gives nothing
    away. No two of them, nor the right one, end within the tolerance of each other.
    """
    start, actions = tuple(instance["start"]), len(instance["solution"])
    tolerance, length = scene.settings.tolerance.for_solution(actions), instance["length"]
    taken, rivals = [start, tuple(instance["target"])], []
    for _ in range(_RIVALS_TRIED):
        rival = draw_solution(rng, length, actions)
        end = scene.rig.follow(start, rival)
        is_apart = all(tolerance.separation(end, other) > 1 for other in taken)
        if is_apart and length_of(start, end) == length and scene.is_fair(start, end):
            taken.append(end)
            rivals.append(rival)
            if len(rivals) == count:
                return rivals
    return []
