"""A user's schedule or sampler that gives something unfit is named before it does harm."""

import numpy as np
import pytest

from worldloom import Curriculum, InputError
from worldloom.curricula import Horizon, Scored


class Constant(Horizon):
    turns: float | None

    def value(self, index):
        return self.turns


class Faulty(Scored):
    flaw: str

    def scores(self, played):
        rates = played.successes / played.plays
        return {"negative": -1 - rates, "nan": rates * np.nan, "one": rates.mean()}[self.flaw]


def with_horizon(turns):
    return Curriculum({"horizon": {"kind": f"{__name__}:Constant", "turns": turns}}, ["a"])


def test_a_whole_float_is_a_horizon():
    [task] = with_horizon(4.0).draw(1)
    assert (task["horizon"], type(task["horizon"])) == (4, int)


@pytest.mark.parametrize("turns", [2.5, 0.0, -3.0, 1e6, None])
def test_any_other_horizon_is_refused(turns):
    with pytest.raises(InputError, match=r"Constant.value\(1\) gave .* whole number of turns"):
        with_horizon(turns).draw(1)


@pytest.mark.parametrize("flaw", ["negative", "nan", "one"])
def test_scores_that_are_no_weights_are_refused(flaw):
    sampler = {"kind": f"{__name__}:Faulty", "flaw": flaw}
    curriculum = Curriculum({"rounds": 2, "tasks": sampler}, ["a", "b"])
    curriculum.update([{"id": "a", "success": True}, {"id": "b", "success": False}])
    with pytest.raises(InputError, match=r"Faulty.scores should give a finite weight"):
        curriculum.draw(2)
