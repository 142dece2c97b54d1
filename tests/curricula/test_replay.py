import numpy as np

from worldloom.curricula.replay import Replay


def test_with_a_round_each_the_weights_are_the_published_ones():
    sources = ["a", "a", "a", "b"]
    published = [0.5 * j / 10 + 0.5 / (2 * sources.count(s)) for j, s in enumerate(sources, 1)]
    np.testing.assert_allclose(Replay().weights([1, 2, 3, 4], sources), published)


def test_weights_go_by_the_recorded_round_and_not_by_position():
    weights = Replay(recency=1.0).weights([5, 1, 5, 1], ["a"] * 4)
    np.testing.assert_allclose(weights, [0.35, 0.15, 0.35, 0.15])


def test_draws_follow_the_weights_and_repeat_nothing():
    replay, rng = Replay(), np.random.default_rng(0)
    rounds, sources = [1, 1, 1, 2, 3], ["a", "a", "a", "a", "b"]
    firsts = [replay.draw(rounds, sources, 1, rng)[0] for _ in range(4000)]
    shares = np.bincount(firsts) / len(firsts)
    np.testing.assert_allclose(shares, replay.weights(rounds, sources), atol=0.025)
    assert len(set(replay.draw(rounds, sources, 4, rng))) == 4
    assert replay.draw(rounds, sources, 9, rng).tolist() == [0, 1, 2, 3, 4]
