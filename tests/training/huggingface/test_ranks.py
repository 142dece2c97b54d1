"""Two ranks against one, in a second round, so that weights, moments and a critic are taken up."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.doors import DOORS
from tests.runs import environment, make_run, write_recipe
from tests.training.huggingface.rounds import (
    UPDATES,
    assert_same_weights,
    checkpoints,
    logged,
    recipe,
)

# An odd batch, which does not divide the rows, gives the ranks unequal work and some none at all.
_SHARED = {"batch_size": 5, "micro_batch_size": 1, "learning_rate": 0.001}
CASES = {
    "cloning": UPDATES["supervised"] | {"average": "row", "lora": None},
    "grpo": UPDATES["grpo"] | {"kl": 0.1, "micro_batch_size": 2},
    "sharded_ppo": UPDATES["bilevel"] | {"kl": 0.1, "fsdp": True, "gradient_checkpointing": True},
    "sharded_vision": UPDATES["grpo"] | {"fsdp": True, "lora": None, "train_vision": True},
}


@pytest.fixture(scope="module")
def pairs(tmp_path_factory, tiny, tiny_seeing):
    folder, keys, alone = tmp_path_factory.mktemp("ranks"), {}, {}
    for name, train in CASES.items():
        keys[name] = recipe(tiny_seeing if "vision" in name else tiny, _SHARED | train)
        if "vision" in name:  # so that in some passes only one rank has a picture
            keys[name]["environments"]["shown"] = DOORS | {"pictures": True}
        first = keys[name] | {"curriculum": keys[name]["curriculum"] | {"rounds": 1}}
        make_run(folder, name, **first)
        make_run(folder, name, until="distill", **keys[name])
        shutil.copytree(folder / name, folder / f"{name}-shared")
        alone[name] = make_run(folder, name, **keys[name])
    engine = {"engine": "tests.runs:InProcess"}
    recipes = [write_recipe(folder, f"{name}-shared", **keys[name], **engine) for name in CASES]
    script = [sys.executable, Path(__file__).with_name("gloo_rank.py")]
    ranks = [
        subprocess.Popen([*script, rank, folder / "meeting", *recipes], env=environment())
        for rank in "01"
    ]
    try:
        assert [rank.wait(900) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    assert all(any((folder / f"{name}-shared").glob("tasks/0002-train-*/*.json")) for name in CASES)
    return {name: (alone[name], make_run(folder, f"{name}-shared", **keys[name])) for name in CASES}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.slow
def test_two_ranks_give_the_weights_of_one(pairs, case):
    alone, shared = pairs[case]
    assert len(logged(alone, "loss", 2)) > 1
    for name in ("loss", "grad_norm", "rows_trained"):
        assert logged(shared, name, 2) == pytest.approx(logged(alone, name, 2), rel=1e-4, abs=1e-6)
    assert_same_weights(checkpoints(alone)[1], checkpoints(shared)[1], 2e-5)
    with pytest.raises(AssertionError):
        assert_same_weights(*checkpoints(alone), 5e-4)
