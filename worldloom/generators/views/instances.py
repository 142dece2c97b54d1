"""Wrong solutions to an instance, for multiple-choice questions."""

import random

from worldloom.core.settings import Json
from worldloom.generators.views.scene import ViewScene, draw_solution
from worldloom.generators.views.settings import length_of

_ATTEMPTS = 400


def draw_rivals(
    scene: ViewScene, instance: Json, count: int, rng: random.Random
) -> list[list[str]]:
    """`count` wrong solutions, or none if the scene has too few.

    They are sampled and checked like solutions, and are as long, so that their text does not leak
    the answer. No two of them, nor the right one, end within the tolerance of each other.
    """
    start, actions = tuple(instance["start"]), len(instance["solution"])
    tolerance, length = scene.settings.tolerance.for_solution(actions), instance["length"]
    ends, distractors = [start, tuple(instance["target"])], []
    for _ in range(_ATTEMPTS):
        distractor = draw_solution(rng, length, actions)
        end = scene.rig.follow(start, distractor)
        is_apart = all(tolerance.separation(end, other) > 1 for other in ends)
        if is_apart and length_of(start, end) == length and scene.is_fair(start, end):
            ends.append(end)
            distractors.append(distractor)
            if len(distractors) == count:
                return distractors
    return []
