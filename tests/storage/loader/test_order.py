import json
from collections import Counter
from itertools import islice

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.storage.loader.made_runs import add_samples, flat, global_batches, ids_of, ranks_of
from worldloom.core.errors import InputError
from worldloom.storage.loader import Loader

pytestmark = pytest.mark.usefixtures("small_groups")

layouts = st.lists(st.integers(1, 25), min_size=1, max_size=4)
orders = st.fixed_dictionaries(
    {
        "seed": st.integers(0, 9),
        "lanes": st.integers(1, 13),
        "shuffle_window": st.integers(1, 20),
        "drop_last": st.booleans(),
    }
)
shared_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@shared_fixtures
@given(layout=layouts, size=st.integers(5, 13), options=orders)
def test_every_world_size_gets_the_same_batches_with_each_row_once(
    tmp_path_factory, layout, size, options
):
    run = tmp_path_factory.mktemp("run")
    ids = add_samples(run, layout)
    options["drop_last"] &= len(ids) >= size
    loader = Loader(run, size, **options)
    expected = list(loader)

    assert [len(batch) for batch in expected] == [size] * len(loader)
    real = [row["id"] for row in flat(expected) if not row.get("padding")]
    assert len(real) == len(set(real)) == len(ids) - loader.dropped
    assert set(real) <= set(ids)
    assert loader.dropped == (len(ids) % size if options["drop_last"] else 0)
    assert loader.padded == sum(row.get("padding", 0) for row in expected[-1])
    assert loader.padded == len(flat(expected)) - len(real) < size
    for world_size in range(2, 6):
        assert global_batches(ranks_of(run, size, world_size, **options)) == expected


@settings(shared_fixtures, max_examples=20)
@given(first=layouts, second=layouts, size=st.integers(5, 12), options=orders, data=st.data())
@pytest.mark.slow
def test_a_mixture_resumes_at_every_step_on_any_world_size(
    tmp_path_factory, first, second, size, options, data
):
    run = tmp_path_factory.mktemp("run")
    rows = len(add_samples(run, first, "a") + add_samples(run, second, "b"))
    options["drop_last"] &= rows >= size
    options["dataset"] = data.draw(st.sampled_from([None, {"a": 3, "b": 1}]))
    loader = Loader(run, size, **options)
    loader.set_epoch(data.draw(st.integers(0, 2)))
    states, unbroken = [loader.state_dict()], []
    for batch in loader:
        unbroken.append(batch)
        states.append(loader.state_dict())
    next_epoch = list(loader)

    for step, state in enumerate(states):
        world_size = data.draw(st.integers(1, 5))
        ranks = ranks_of(run, size, world_size, json.loads(json.dumps(state)), **options)
        assert all(rank.state_dict() == state for rank in ranks)
        assert global_batches(ranks) == unbroken[step:]
    assert global_batches(ranks) == next_epoch


def test_the_order_changes_with_seed_and_epoch(tmp_path):
    ids = add_samples(tmp_path, [20, 20])
    loader = Loader(tmp_path, 8)
    orders = [flat(ids_of(epoch)) for epoch in (loader, loader, Loader(tmp_path, 8, seed=1))]
    assert all(sorted(order) == sorted(ids) for order in orders)
    assert len(set(map(tuple, orders))) == 3
    assert loader.epoch == 2
    loader.set_epoch(0)
    assert flat(ids_of(loader)) == orders[0]


def test_batches_mix_scenes_and_datasets(tmp_path):
    for dataset in "ab":
        add_samples(tmp_path, [60] * 16, dataset)
    batches = list(Loader(tmp_path, 16))
    # Drawing 16 rows at random from 16 scenes meets 10.3 of them on average.
    assert sum(len({row["scene"] for row in batch}) for batch in batches) / len(batches) > 9.5
    assert sum(len({row["dataset"] for row in batch}) == 2 for batch in batches) > 0.95 * 120


def test_an_undersampled_dataset_is_covered_over_epochs(tmp_path):
    large, small = add_samples(tmp_path, [50, 40], "large"), add_samples(tmp_path, [6], "small")
    loader = Loader(tmp_path, 6, dataset={"large": 1, "small": 1}, rows_per_epoch=60)
    seen = Counter(id for _ in range(3) for id in flat(ids_of(loader)))
    assert seen == dict.fromkeys(large, 1) | dict.fromkeys(small, 15)


def test_a_runs_weight_is_divided_among_its_datasets(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    add_samples(old, [30], "a", environment="old")
    add_samples(new, [30], "a", environment="new")
    add_samples(new, [60], "b", environment="new")

    def shares(run, **options):
        return Counter(id[:5] for id in flat(ids_of(Loader(run, 10, **options))))

    assert shares([old, new]) == {"a/old": 30, "a/new": 30, "b/new": 60}
    assert shares({old: 1, new: 2}, dataset={"a": 3, "b": 1}) == {
        "a/old": 40,
        "a/new": 60,
        "b/new": 20,
    }
    with pytest.raises(InputError, match=r"run .*old has a weight, but no rows"):
        Loader({old: 1, new: 2}, 10, dataset="b")


def test_a_state_is_small_and_outlives_growth_and_a_move(tmp_path):
    add_samples(tmp_path / "run", [3] * 50)
    loader = Loader(tmp_path / "run", 10)
    list(islice(loader, 4))
    state, rest = loader.state_dict(), list(loader)
    assert len(json.dumps(state)) < 500

    add_samples(tmp_path / "run", [40], round=2)
    resumed = Loader((tmp_path / "run").rename(tmp_path / "moved"), 10)
    resumed.load_state_dict(state)
    resumed.set_epoch(0)
    assert list(resumed) == rest


def test_a_state_of_another_order_or_run_is_refused(tmp_path):
    add_samples(tmp_path / "one", [20])
    add_samples(tmp_path / "other", [21])
    state = Loader(tmp_path / "one", 4, seed=3).state_dict()
    with pytest.raises(InputError, match="seed=3, not 0"):
        Loader(tmp_path / "one", 4).load_state_dict(state)
    with pytest.raises(InputError, match="another run"):
        Loader(tmp_path / "other", 4, seed=3).load_state_dict(state)


def test_an_iterator_that_was_overtaken_says_so(tmp_path):
    add_samples(tmp_path, [20])
    loader = Loader(tmp_path, 4)
    batches = iter(loader)
    loader.set_epoch(3)
    with pytest.raises(InputError, match="moved during this iteration"):
        next(batches)


def test_a_loader_is_pinned_unless_it_follows(tmp_path):
    first = add_samples(tmp_path, [12])
    pinned, following = Loader(tmp_path, 4), Loader(tmp_path, 4, follow=True)
    start = list(islice(following, 1))
    second = add_samples(tmp_path, [8], round=2)
    assert sorted(flat(ids_of(start + list(following)))) == sorted(first)

    third = add_samples(tmp_path, [4], round=3)
    assert sorted(flat(ids_of(following))) == sorted(first + second + third)
    assert [len(flat(pinned)) for _ in range(2)] == [12, 12]
    assert (pinned.snapshot, following.snapshot) == (1, 3)
    assert sorted(flat(ids_of(Loader(tmp_path, 4, snapshot=2)))) == sorted(first + second)


def test_ranks_follow_only_as_far_as_they_agree(tmp_path):
    add_samples(tmp_path, [12])
    with pytest.raises(InputError, match="must agree"):
        ranks_of(tmp_path, 4, 2, follow=True)
    decided = [1]
    ranks = ranks_of(tmp_path, 4, 2, follow=True, agree=lambda _: decided)
    assert len(global_batches(ranks)) == 3
    add_samples(tmp_path, [8], round=2)
    add_samples(tmp_path, [8], round=3)
    decided[0] = 2
    assert len(global_batches(ranks)) == 5


def test_the_order_is_the_one_that_saved_states_assume(tmp_path):
    """If this fails, raise the version of the state: older ones would resume on other rows."""
    for dataset in "ab":
        add_samples(tmp_path, [3, 2], dataset)
    loader = Loader(tmp_path, 4, dataset={"a": 1, "b": 3}, rows_per_epoch=8, lanes=2, seed=5)
    assert loader.state_dict()["version"] == 1
    assert (
        " ".join(flat(ids_of(loader)))
        == "b/1/0/1 b/1/0/0 a/1/1/0 b/1/1/0 b/1/1/1 b/1/0/2 b/1/0/2 a/1/1/1"
    )
