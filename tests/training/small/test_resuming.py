"""Kills and ranks must not change what is learnt."""

from contextlib import contextmanager

import pytest

from tests.training.small.recipes import LAKES, ROOMS, curve, small_run
from worldloom.training import Job

# Both lessons, and networks that some steps and ranks have no use for.
RECIPE = {
    "environments": {"lakes": LAKES | {"scenes": {"procedural": 4}}, "rooms": ROOMS},
    "agent": "small",
    "curriculum": {"episodes": 32, "group": 4, "horizon": 5},
    "datasets": ["rl_groups", {"kind": "view_planning", "samples": 22}],
}
TRAINER = {
    "kind": "small",
    "policy_gradient": {"steps": 3, "batch_size": 15},
    "supervised": {"steps": 8, "batch_size": 5},
    "auxiliary": {"transition": 1},
    "save_seconds": 0,
}


class Killed(BaseException):
    pass


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return small_run(tmp_path_factory.mktemp("unbroken"), **RECIPE, train=TRAINER)


@pytest.mark.slow
def test_a_round_that_is_killed_after_every_step_gives_the_same_weights(
    tmp_path, monkeypatch, unbroken
):
    save = Job.saving_state

    @contextmanager
    def save_and_die(job):
        with save(job) as folder:
            yield folder
        raise Killed

    monkeypatch.setattr(Job, "saving_state", save_and_die)
    for _ in range(3 + 8):
        with pytest.raises(Killed):
            small_run(tmp_path, **RECIPE, train=TRAINER)
    run = small_run(tmp_path, **RECIPE, train=TRAINER)
    assert run.log.checkpoint().version == unbroken.log.checkpoint().version
    assert len(curve(run, "loss")) == 3 + 8
    for name in ("loss", "examples"):
        assert curve(run, name) == curve(unbroken, name)


@pytest.mark.slow
def test_two_workers_learn_what_one_does(tmp_path, unbroken):
    from safetensors.torch import load_file

    run = small_run(tmp_path, **RECIPE, train=TRAINER | {"workers": 2})
    assert curve(run, "examples") == curve(unbroken, "examples")
    assert curve(run, "loss") == pytest.approx(curve(unbroken, "loss"), rel=1e-3)
    one, two = (
        load_file(found.log.checkpoint().fetch() / "policy.safetensors")
        for found in (unbroken, run)
    )
    # Adam moves a weight by about the learning rate in each step, which is 0.001 or more.
    assert max((one[name] - two[name]).abs().mean() for name in one) < 5e-5
