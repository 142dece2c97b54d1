"""Drawing tasks: a start and a target that both see the scene, and actions that join them."""

import random
from collections.abc import Iterator
from typing import TYPE_CHECKING

from worldloom.core.settings import Json
from worldloom.generators.views.motion import Pose
from worldloom.generators.views.poses import state_of
from worldloom.generators.views.scoring import length_of

if TYPE_CHECKING:
    from worldloom.generators.views.scene import ViewScene

_EYE_HEIGHT = (1.1, 1.7)
_LOWEST_TARGET = 0.6
_PITCHES = (-90, -90, -120)
_SOLUTION_ACTIONS = {"short": (2, 4), "long": (3, 10)}
# In the order that solutions take them, each with its choices and its weight.
_GROUPS = (
    (("turn_left", "turn_right"), 4),
    (("look_up", "look_down"), 1),
    (("move_forward", "move_forward", "move_backward"), 3),
    (("move_left", "move_right"), 2),
    (("move_up", "move_down"), 0.5),
)
_STARTS, _TARGETS_PER_START = 400, 12
_MISSES_BEFORE_GIVING_UP = 3
_RIVALS_TRIED = 400


def draw_instances(scene: "ViewScene", rng: random.Random, count: int) -> Iterator[Json]:
    wanted = scene.settings.length
    lengths = rng.sample(["short", "long"], 2) if wanted == "mixed" else [wanted]
    misses = dict.fromkeys(lengths, 0)
    for index in range(count):
        length = lengths[index % len(lengths)]
        if misses[length] < _MISSES_BEFORE_GIVING_UP:
            instance = _draw(scene, rng, length)
            misses[length] = misses[length] + 1 if instance is None else 0
            if instance is not None:
                yield instance


def draw_rivals(
    scene: "ViewScene", instance: Json, count: int, rng: random.Random
) -> list[list[str]]:
    """`count` wrong solutions, or none if the scene has too few.

    They are drawn and checked as solutions are, and are as long, so that their text gives nothing
    away. No two of them, nor the right one, end within the tolerance of each other.
    """
    start, actions = tuple(instance["start"]), len(instance["solution"])
    tolerance, length = scene.settings.tolerance.for_solution(actions), instance["length"]
    taken, rivals = [start, tuple(instance["target"])], []
    for _ in range(_RIVALS_TRIED):
        rival = _draw_solution(rng, length, actions)
        end = scene.rig.follow(start, rival)
        is_apart = all(tolerance.separation(end, other) > 1 for other in taken)
        if is_apart and length_of(start, end) == length and _is_fair(scene, start, end):
            taken.append(end)
            rivals.append(rival)
            if len(rivals) == count:
                return rivals
    return []


def _draw(scene: "ViewScene", rng: random.Random, length: str) -> Json | None:
    for _ in range(_STARTS):
        start = _draw_start(scene, rng)
        if not (scene.site.has_room(*start[:3]) and scene.camera.seems_usable(start)):
            continue
        for _ in range(_TARGETS_PER_START):
            solution = _draw_solution(rng, length)
            target = scene.rig.follow(start, solution)
            instance = scene.instance_between(state_of(start), state_of(target), solution)
            if instance and length_of(start, target) == length and _is_fair(scene, start, target):
                return instance
    return None


def _draw_start(scene: "ViewScene", rng: random.Random) -> Pose:
    areas = scene.site.areas
    sizes = [(x1 - x0) * (y1 - y0) + 1e-9 for x0, y0, x1, y1 in areas]
    x0, y0, x1, y1 = rng.choices(areas, sizes)[0]
    z = scene.site.floor + rng.uniform(*_EYE_HEIGHT)
    position = [round(part, 3) for part in (rng.uniform(x0, x1), rng.uniform(y0, y1), z)]
    return scene.rig.load([*position, rng.choice(_PITCHES), 0, rng.randrange(-179, 181)])


def _draw_solution(rng: random.Random, length: str, count: int | None = None) -> list[str]:
    actions = [rng.choice(choices) for choices, _ in _GROUPS]
    count = count or rng.randint(*_SOLUTION_ACTIONS[length])
    groups = rng.choices(range(len(_GROUPS)), [weight for _, weight in _GROUPS], k=count)
    return [actions[group] for group in sorted(groups)]


def _is_fair(scene: "ViewScene", start: Pose, target: Pose) -> bool:
    """Checked from the cheapest to the costliest."""
    camera = scene.camera
    return (
        scene.site.has_room(*target[:3])
        and target[2] >= scene.site.floor + _LOWEST_TARGET
        and scene.appeal(state_of(target)) == 1
        and camera.seems_usable(target)
        and camera.has_clear_line(start, target)
        and camera.is_usable(target)
        and camera.is_usable(start)
    )
