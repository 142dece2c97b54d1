import pytest

from tests.doors import DOORS
from tests.needs import tool
from tests.runs import make_run, rows
from tests.training.huggingface.rounds import (
    UPDATES,
    check_two_rounds,
    checkpoints,
    logged,
    tensors,
    trained,
)


@pytest.mark.parametrize(
    ("update", "lora"),
    [("token", {"rank": 4}), ("turn", {"rank": 4}), ("supervised", None), ("bilevel", None)],
)
@pytest.mark.slow
def test_a_tiny_model_learns_over_two_rounds(tmp_path, tiny, update, lora):
    keys = {"lora": lora, "batch_size": 16, "learning_rate": 0.005}
    run = trained(tmp_path, tiny, UPDATES[update] | keys, episodes=32)
    check_two_rounds(run, tiny)
    assert all(gap < 1e-4 for gap in logged(run, "logprob_gap"))
    names = [name for checkpoint in checkpoints(run) for name in checkpoint.files]
    assert {name.rpartition(".")[2] for name in names} <= {"safetensors", "json", "jinja"}


@pytest.mark.parametrize("update", ["supervised", "grpo", "bilevel"])
@pytest.mark.slow
def test_smollm_learns_over_two_rounds(tmp_path, update):
    model = tool("smollm")
    keys = {"learning_rate": 5e-4, "lora": {"rank": 4, "modules": ["v_proj"]}}
    agent = {"max_tokens": 7, "temperature": 0.8}
    run = trained(tmp_path, model, UPDATES[update] | keys, agent=agent, episodes=6, turns=1)
    check_two_rounds(run, model, most=2)


@pytest.mark.parametrize("update", ["supervised", "bilevel"])
@pytest.mark.slow
def test_a_seeing_model_is_trained_on_the_pictures_that_it_was_shown(tmp_path, tiny_seeing, update):
    keys = UPDATES[update]
    run = trained(tmp_path, tiny_seeing, keys, pictures=True, turns=3, agent={"window": 1})
    assert [gap < 1e-5 for gap in logged(run, "logprob_gap")] == [True] * 2 * (update == "bilevel")
    first, second = map(tensors, checkpoints(run))
    assert not any("vision" in name for name in first)
    assert all((first[name] != second[name]).any() for name in first if "adapter" in name)


@pytest.mark.slow
def test_smolvlm_takes_a_step(tmp_path):
    train = {"kind": "huggingface", "model": str(tool("smolvlm")), "lora": {"rank": 2}}
    run = make_run(
        tmp_path,
        environments={"doors": DOORS | {"pictures": True}},
        curriculum={"rounds": 1, "episodes": 8, "horizon": {"kind": "fixed", "turns": 1}},
        datasets=[{"kind": "filtered_bc", "episodes": 1}],
        train=train | {"processor": {"do_image_splitting": False}},
    )
    assert len(rows(run, "samples")) == 1
    [checkpoint], [loss] = checkpoints(run), logged(run, "loss")
    assert 0 < loss < 5  # a reply of the shown form; ln(49,000) is 10.8
    learnt = [t for name, t in tensors(checkpoint).items() if name.endswith("lora_B.weight")]
    assert len(learnt) == 30 * 7 and all(tensor.any() for tensor in learnt)
