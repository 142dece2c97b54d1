"""`make test-vllm`: a managed vLLM starts on what the `huggingface` trainer has left.

VLLM_PYTHON names a Python that has vLLM.
"""

import os

import pytest

from tests.models.vllm.check_vllm import CLOSE, VARIABLES
from tests.models.weights import libraries, logprobs_by
from tests.needs import library, tool
from tests.runs import LAKES, make_run, rows
from worldloom.storage.log import Log


@pytest.mark.parametrize("lora", [{"rank": 12}, None], ids=["adapter", "full"])
def test_round_2_samples_from_round_1s_weights(tmp_path, monkeypatch, lora):
    for name, value in VARIABLES.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("VLLM_ALLOW_RUNTIME_LORA_UPDATING", "0")
    base, python = str(tool("smollm")), os.environ["VLLM_PYTHON"]
    serve = {
        "gpus": 0,
        "command": [python, "-m", "vllm.entrypoints.openai.api_server", "--model"],
        "arguments": ["--dtype=float32", "--enforce-eager", "--max-model-len=1024"],
        "restarts": 1,
    }
    stages = [{"name": "shown", "rounds": 1, "agent": "expert"}, {"name": "own", "rounds": 1}]
    keys = {
        "environments": {"lakes": LAKES},
        "agent": {"kind": "openai", "model": base, "serve": serve, "max_tokens": 6},
        "curriculum": {
            "episodes": 2,
            "horizon": 8,
            "stages": [stages[0], stages[1] | {"horizon": 1}],
        },
        "datasets": [{"kind": "filtered_bc"}],
        "train": {"kind": "huggingface", "model": base, "lora": lora, "learning_rate": 1e-3}
        | {"max_steps": 1, "batch_size": 1},
    }
    make_run(tmp_path, until="train", **keys)
    run = make_run(tmp_path, until="explore", **keys)
    checkpoint = Log.open(run.url).checkpoint()
    played = {
        e["policy"] for e in rows(run, "episodes") if (e["round"], e["split"]) == (2, "train")
    }
    assert played == {checkpoint.version}

    load = libraries()[1].AutoModelForCausalLM.from_pretrained
    turn, network = rows(run, "sequences")[0], load(base, dtype="float32")
    before = logprobs_by(network, turn["prompt_tokens"], turn["tokens"])
    if lora:
        network = library("peft").PeftModel.from_pretrained(network, checkpoint.fetch())
    else:
        network = load(checkpoint.fetch(), dtype="float32")
    after = logprobs_by(network, turn["prompt_tokens"], turn["tokens"])
    assert turn["logprobs"] == pytest.approx(after, abs=CLOSE)
    assert turn["logprobs"] != pytest.approx(before, abs=CLOSE)
