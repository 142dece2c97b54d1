import numpy as np
import pytest

from worldloom.curricula import SAMPLERS, History
from worldloom.curricula.history import Outcomes
from worldloom.curricula.samplers import capped

SCORED = ["learnability", "progress", "prioritised"]


def history_of(tasks, *rounds, smoothing=0.5):
    """Each round maps a task to its successes in 8 episodes."""
    history = History.blank(tasks)
    for round, wins in enumerate(rounds, start=1):
        played = np.repeat(list(wins), 8)
        won = np.concatenate([np.arange(8) < count for count in wins.values()])
        history.record(round, Outcomes(played, played, played, played, won, won * 1.0), smoothing)
    return history


def shares(settings, history, round, count=1):
    sampler, rng = SAMPLERS.parse(settings), np.random.default_rng(0)
    drawn = np.concatenate([sampler.draw(count, history, round, rng) for _ in range(3000 // count)])
    return np.bincount(drawn, minlength=len(history)) / len(drawn)


def test_learnability_follows_the_variance_of_success():
    found = shares(
        {"kind": "learnability", "uniform": 0}, history_of(4, {0: 0, 1: 2, 2: 4, 3: 8}), 2, 100
    )
    rates = (np.array([0, 2, 4, 8]) + 0.25) / 8.5
    assert found == pytest.approx(rates * (1 - rates) / (rates * (1 - rates)).sum(), abs=0.005)


def test_progress_prefers_moving_tasks_and_leaves_out_those_never_solved():
    rounds = [{0: 4, 1: rising, 2: 8 - rising, 3: 0, 4: 8} for rising in (0, 4, 8)]
    steady, rising, falling, never, always = shares(
        {"kind": "progress", "uniform": 0}, history_of(5, *rounds), 4, 100
    )
    assert min(rising, falling) > 1.5 * steady
    assert (never, always) == (0, pytest.approx(steady, abs=0.005))


def test_prioritised_replay_mixes_the_rank_of_surprise_with_staleness():
    # Their last rewards lay 1, 0.5 and 0.25 from their values, 1, 1 and 2 rounds ago.
    history = history_of(3, {0: 0, 1: 0, 2: 0}, {2: 2}, {0: 8, 1: 4})
    found = shares({"kind": "prioritised", "temperature": 1, "staleness": 0.4}, history, 4, 100)
    by_rank, by_age = np.array([1, 1 / 2, 1 / 3]) * 6 / 11, np.array([1, 1, 2]) / 4
    assert found == pytest.approx(0.6 * by_rank + 0.4 * by_age, abs=0.005)


@pytest.mark.parametrize("kind", SCORED)
def test_new_tasks_get_their_part_and_no_task_takes_over(kind):
    history = history_of(100, {task: 4 * (task == 0) for task in range(25)})
    assert shares(kind, history, 2, 40)[25:].sum() == pytest.approx(0.75, abs=0.01)
    keen = shares({"kind": kind, "replay": 1, "repeats": 2}, history, 2, 40)
    assert keen[25:].sum() == 0 and keen[0] > keen[1:25].mean()
    assert keen.max() <= 2 / 40


@pytest.mark.parametrize("kind", SCORED)
def test_any_history_gives_as_many_draws_as_were_asked(kind):
    rng = np.random.default_rng(1)
    for _ in range(100):
        tasks, count = rng.integers(1, 30), int(rng.integers(1, 90))
        rounds = [
            {
                task: rng.choice([0, 0, 3, 8])
                for task in rng.integers(tasks, size=rng.integers(1, 30))
            }
            for _ in range(rng.integers(3))
        ]
        settings = {"kind": kind, "replay": rng.choice([None, 0.0, 1.0]), "repeats": 1}
        drawn = SAMPLERS.parse(settings).draw(count, history_of(tasks, *rounds), 3, rng)
        assert len(drawn) == count and np.bincount(drawn).max() <= -(-count // tasks)


def test_what_lies_above_a_cap_is_shared_in_proportion():
    assert capped(np.array([1.0, 100, 3, 50]), 0.3) == pytest.approx([0.1, 0.3, 0.3, 0.3])
    assert capped(np.array([1.0, 100, 3]), 0.6) == pytest.approx([0.1, 0.6, 0.3])
    assert capped(np.array([0.0, 1, 0]), 0.5) == pytest.approx([0.25, 0.5, 0.25])
