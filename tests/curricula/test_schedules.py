from collections import Counter

import numpy as np
import pytest

from worldloom.curricula import History
from worldloom.curricula.samplers import Uniform
from worldloom.curricula.settings import parse_horizon


@pytest.mark.parametrize(
    ("settings", "horizons"),
    [
        (7, [7, 7, 7, 7, 7]),
        ({"kind": "list", "turns": [10, 20, 20, 30]}, [10, 20, 20, 30, 30]),
        ({"kind": "list", "turns": [6, 13], "every": 2}, [6, 6, 13, 13, 13]),
        ({"kind": "additive", "min": 10, "max": 13}, [10, 11, 12, 13, 13]),
        ({"kind": "additive", "min": 4, "max": 9, "step": 3, "every": 2}, [4, 4, 7, 7, 9]),
        ({"kind": "multiplicative", "min": 10, "max": 35}, [10, 20, 30, 35, 35]),
    ],
)
def test_horizons(settings, horizons):
    assert [parse_horizon(settings).at(round) for round in range(1, 6)] == horizons


@pytest.mark.parametrize("count", [3, 10, 25])
def test_uniform_draws_no_instance_twice_before_all_once(count):
    draws = Counter(Uniform().draw(count, History.blank(10), 1, np.random.default_rng(0)).tolist())
    assert draws.total() == count
    assert {draws[instance] for instance in range(10)} <= {count // 10, count // 10 + 1}
