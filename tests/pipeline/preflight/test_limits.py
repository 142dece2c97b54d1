"""Counts that no run could reach are refused by their key."""

import pytest

from tests.runs import LAKES, make_run, write_recipe
from worldloom import pipeline
from worldloom.core.errors import InputError
from worldloom.pipeline.preflight import limits
from worldloom.pipeline.preflight.plan import checked_plan

BASE = {"environments": {"lakes": LAKES}, "datasets": ["transition_prediction"]}


def plan(folder, *overrides):
    return checked_plan(pipeline.load_recipe(write_recipe(folder, **BASE), overrides=overrides))


@pytest.mark.parametrize(
    "overrides",
    [
        "curriculum.episodes=1e10",
        "curriculum.steps=10000000000",
        "curriculum.rounds=10000000000",
        "curriculum.horizon=10000000000",
        "curriculum.group=1000000 curriculum.episodes=1000000",
        "curriculum.episodes=10000000 curriculum.rounds=100000",
        "curriculum.episodes=10000000 curriculum.horizon=100000",
        "curriculum.turns_per_task=1 curriculum.episodes=50000000",
        "environments.lakes.scenes.procedural=1000000000",
        "environments.lakes.instances_per_scene=100000000",
        "environments.lakes.scenes.procedural=1000000 environments.lakes.instances_per_scene=10000",
        "datasets.0={kind:@transition_prediction,samples:@1000000000}",
        "datasets.0={kind:@transition_prediction,per_scene:@100000000}",
        "datasets.0={kind:@filtered_bc,episodes:@10000000000}",
        "evaluate.rollouts=1000000",
        "evaluate.instances=10000000000",
    ],
)
def test_an_absurd_count_is_refused_by_its_key(tmp_path, overrides):
    given = [override.replace("@", " ") for override in overrides.split()]
    with pytest.raises(InputError) as refusal:
        plan(tmp_path, *given)
    key, _, value = given[0].partition("=")
    if value.startswith("{"):
        key += "." + value.rpartition(",")[2].partition(":")[0]
    message = str(refusal.value)
    assert key in message and ("the limit is" in message or "100000" in message)


def test_a_large_run_passes(tmp_path):
    sizes = ("curriculum.episodes=10000000", "curriculum.rounds=100", "curriculum.horizon=100")
    assert plan(tmp_path, *sizes, "environments.lakes.scenes.procedural=1000000", "seed=9876543210")


def test_a_run_that_is_under_way_goes_on_but_cannot_grow(tmp_path, monkeypatch):
    keys = {"environments": {"lakes": LAKES}, "curriculum": {"episodes": 4, "horizon": 2}}
    make_run(tmp_path, until="explore", **keys)
    monkeypatch.setattr(limits, "MOST_IN_A_RUN", 3)
    assert make_run(tmp_path, **keys).status()["complete"]
    keys["curriculum"]["rounds"] = 2
    with pytest.raises(InputError, match="8 episodes in all"):
        make_run(tmp_path, **keys)
