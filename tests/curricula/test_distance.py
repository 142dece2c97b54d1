"""Horizons by the distance to the goal, and adaptive ones that shrink."""

import pytest

from tests.curricula.test_curriculum import ADAPTIVE, after, needs, outcomes_of
from worldloom import Curriculum, InputError

TASKS = [{"id": n, "solution_length": 2 + n % 10} for n in range(100)]
DISTANCE = {"kind": "distance", "min": 1, "max": 8, "step": 3, "slack": 1.5}


def test_the_longest_task_and_the_horizon_rise_together():
    curriculum, seen = Curriculum({"horizon": DISTANCE}, TASKS), []
    for _ in range(5):
        outcomes = outcomes_of(curriculum, needs(lambda task: 2))
        lengths = {task["solution_length"] for task in outcomes}
        seen.append((min(lengths), max(lengths), *{task["horizon"] for task in outcomes}))
        curriculum.update(outcomes)
    assert seen == [(2, 2, 2), (2, 4, 6), (2, 7, 11), (2, 8, 12), (2, 8, 12)]


def test_tasks_of_unknown_length_are_refused():
    with pytest.raises(InputError, match="`distance` needs solution lengths"):
        Curriculum({"horizon": DISTANCE}, range(9)).draw(1)


def test_an_adaptive_horizon_shrinks_once_the_agent_is_faster_and_then_holds():
    curriculum = after(8, {"horizon": ADAPTIVE}, needs(lambda task: 18), tasks=range(200))
    horizons = [curriculum.horizon()]
    for _ in range(9):
        curriculum.update(outcomes_of(curriculum, needs(lambda task: 7)))
        horizons.append(curriculum.horizon())
    assert horizons == sorted(horizons, reverse=True)
    assert horizons[0] >= 18 and 7 <= horizons[-1] == horizons[-3] <= 9
