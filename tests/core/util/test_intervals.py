import numpy as np
import pytest
from scipy import stats

from worldloom.core.util.intervals import mcnemar, mean_of, share_of


@pytest.mark.parametrize(("wins", "count"), [(0, 20), (20, 20), (7, 20), (130, 200)])
def test_independent_outcomes_get_wilsons_interval(wins, count):
    found = share_of([True] * wins + [False] * (count - wins), [0] * count)
    expected = stats.binomtest(wins, count).proportion_ci(method="wilson")
    assert (found.low, found.high) == pytest.approx(tuple(expected), abs=1e-6)


def test_the_interval_holds_the_truth_though_scenes_differ():
    rng, held, held_if_independent = np.random.default_rng(0), 0, 0
    scenes = np.repeat(np.arange(30), 10)
    for _ in range(300):
        outcomes = rng.random(300) < rng.beta(0.5, 0.5, 30)[scenes]
        clustered, plain = share_of(outcomes, scenes), share_of(outcomes, [0] * 300)
        held += clustered.low <= 0.5 <= clustered.high
        held_if_independent += plain.low <= 0.5 <= plain.high
    assert held / 300 > 0.92 and held_if_independent / 300 < 0.75


def test_a_mean_gets_the_interval_of_its_clusters():
    means = np.random.default_rng(0).normal(size=100)
    found = mean_of(np.repeat(means, 5), np.repeat(np.arange(100), 5).tolist())
    expected = stats.t.interval(0.95, 99, means.mean(), stats.sem(means))
    assert (found.low, found.high) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(
    ("gains", "losses", "p_value"), [(9, 1, 22 / 2**10), (3, 3, 1), (0, 5, 2 / 2**5), (0, 0, 1)]
)
def test_mcnemars_test_is_the_exact_binomial_one(gains, losses, p_value):
    assert mcnemar(gains, losses) == pytest.approx(p_value)
