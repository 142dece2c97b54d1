"""Stale rollouts, and a trainer that keeps its networks between rounds."""

import numpy as np
import pytest

from tests.needs import library
from tests.runs import rows
from tests.training.huggingface.rounds import (
    assert_same_weights,
    checkpoints,
    logged,
    logprobs,
    trained,
)


def test_importance_weights_are_the_ratios_up_to_a_cap():
    ratios = library("torch").tensor([0.25, 1.5, 7.0])
    weights = library("worldloom.training.optimisation").importance_weights(ratios.log())
    assert weights.tolist() == pytest.approx([0.25, 1.5, 2])


@pytest.mark.slow
def test_stale_rollouts_are_weighted_by_the_capped_ratio_and_the_mismatch_is_logged(tmp_path, tiny):
    keys = {"update": "grpo", "lag": 1, "learning_rate": 0.2, "batch_size": 64}
    run = trained(tmp_path, tiny, keys, turns=1)
    trajectories = rows(run, "trajectories")
    advantage = {row["episode"]: row["advantages"][-1] for row in trajectories}
    stale = [row for row in rows(run, "sequences") if row["round"] == 2]
    assert {row["policy"] for row in stale} == {tiny}
    now = np.concatenate(logprobs(tiny, checkpoints(run)[0], stale))
    drift = now - np.concatenate([row["logprobs"] for row in stale])
    advantages = np.concatenate([[advantage[r["episode"]]] * len(r["tokens"]) for r in stale])
    assert np.abs(drift).mean() > 0.1
    assert (drift > np.log(2)).mean() == pytest.approx(logged(run, "importance_capped", 2)[0])
    loss = -(np.minimum(np.exp(drift), 2) * advantages).mean()
    assert logged(run, "loss", 2) == [pytest.approx(loss, abs=1e-4)]
    assert logged(run, "logprob_gap") == pytest.approx([0, np.abs(drift).mean()], abs=1e-4)


@pytest.mark.slow
def test_a_restarted_trainer_trains_again_to_the_same_optimiser_and_critic(tmp_path, tiny):
    library("torch")
    keys = {"update": "ppo", "kl": 0.01}
    whole = trained(tmp_path, tiny, keys, "whole", rounds=3)
    for until in ("train", "train", None):
        run = trained(tmp_path, tiny, keys | {"resident": True}, until=until, rounds=3)
    assert [checkpoint.lacks_state for checkpoint in checkpoints(run)] == [True, True, False]
    assert_same_weights(checkpoints(run)[-1], checkpoints(whole)[-1], 1e-6)
