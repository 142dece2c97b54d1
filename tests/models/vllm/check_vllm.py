"""`make test-vllm`: a real vLLM, as a server and in process, against plain transformers.

VLLM_PYTHON names a Python that has vLLM and Worldloom.
"""

import json
import os
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import worldloom
from tests.models.serving import Server
from tests.models.weights import (
    adapter_checkpoint,
    check_against_network,
    libraries,
    logprobs_by,
    picture,
)
from tests.needs import tool
from tests.runs import ROOMS, make_run, rows, write_recipe
from worldloom.core.errors import InputError
from worldloom.core.observations import Message
from worldloom.models import MODELS, Completion
from worldloom.models.client import TooLongError

CLOSE = 2e-3
QUESTIONS = ["Name a colour.", "Which way is opposite to left? Answer in one word."]
TEXTS = ["The box is above me.", " up"]
WHOLE = {"do_image_splitting": False}
ENGINE = {"max_model_len": 1024, "max_num_seqs": 8, "enforce_eager": True}
# On a CPU, vLLM 0.32 dies of scoring two prompts at once if adapters may reach its output layer.
ADAPTED = ["qkv_proj"]
VARIABLES = {
    "VLLM_ALLOW_RUNTIME_LORA_UPDATING": "1",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    # These matter only to a build for the CPU.
    "VLLM_CPU_KVCACHE_SPACE": "1",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "OMP_NUM_THREADS": "1",
    "TORCH_COMPILE_DISABLE": "1",
}
VIEWS = {
    "environments": {"rooms": ROOMS},
    "curriculum": {"rounds": 1, "episodes": 2, "group": 2, "horizon": 2},
    "held_out": {"share": 0},
}


@pytest.fixture(scope="module")
def python():
    return os.environ.get("VLLM_PYTHON") or pytest.fail("set VLLM_PYTHON to a Python with vLLM")


def served(python, folder, log, *arguments):
    command = [python, "-m", "vllm.entrypoints.openai.api_server", "--model", folder]
    command += ["--served-model-name", "small", "--dtype", "float32", "--enforce-eager"]
    return Server(
        [*command, "--max-model-len=1024", "--max-num-seqs=8", *arguments], log, VARIABLES
    )


@pytest.fixture(scope="module")
def versions(tmp_path_factory):
    """SmolLM2 by itself and with two adapters: each as a checkpoint and as a network."""
    folder, run = tool("smollm"), tmp_path_factory.mktemp("run")
    plain = libraries()[1].AutoModelForCausalLM.from_pretrained(folder, dtype="float32")
    return [(None, plain), *(adapter_checkpoint(folder, run, round) for round in (1, 2))]


def run_leaving_nothing(command):
    """An engine that outlived its process would keep the GPU."""
    parent, started = psutil.Popen(command, env=os.environ | VARIABLES), set()
    while parent.poll() is None:
        with suppress(psutil.NoSuchProcess):
            started.update(parent.children(recursive=True))
        time.sleep(0.5)
    deadline = time.monotonic() + 180
    while (left := [*filter(is_alive, started)]) and time.monotonic() < deadline:
        time.sleep(0.5)
    for process in left:
        process.kill()
    assert parent.returncode == 0 and started and not left


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def check_text(replies, scores, network, others):
    tokenizer = libraries()[1].AutoTokenizer.from_pretrained(tool("smollm"))
    for question, made in zip(QUESTIONS, replies, strict=True):
        chat = [{"role": "user", "content": question}]
        prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
        assert list(made.prompt_tokens) == prompt
        assert made.text == tokenizer.decode(made.tokens, skip_special_tokens=True)
        assert (made.finish_reason == "stop") == (made.tokens[-1] == tokenizer.eos_token_id)
        assert made.logprobs == pytest.approx(logprobs_by(network, prompt, made.tokens), abs=CLOSE)
    for other in others:
        assert made.logprobs != pytest.approx(logprobs_by(other, prompt, made.tokens), abs=CLOSE)
    start = [*replies[0].prompt_tokens, *tokenizer.encode("<think>")]
    for text, found in zip(TEXTS, scores, strict=True):
        assert found == pytest.approx(
            logprobs_by(network, start, tokenizer.encode(text)), abs=CLOSE
        )


def test_a_server_gives_tokens_scores_and_loads_adapters(python, versions, tmp_path):
    flags = ["--enable-lora", "--max-lora-rank=8", "--lora-target-modules", *ADAPTED]
    with served(python, tool("smollm"), tmp_path / "log", *flags) as server:
        keys = {"kind": "openai", "model": "small", "endpoints": [server.url], "max_tokens": 8}
        base, asked = MODELS.parse(keys), [[Message("user", text)] for text in QUESTIONS]
        needs = ("token ids", "log-probabilities", "prompt log-probabilities")
        base.check(dict.fromkeys(needs, "a test"))
        for checkpoint, network in versions:
            model = base.trained(checkpoint) if checkpoint else base
            replies = [model.client().complete(messages, seed=1) for messages in asked]
            scores = model.client().score(asked[0], "<think>", TEXTS)
            check_text(replies, scores, network, [n for _, n in versions if n is not network])
            assert replies[0].version == model.version
        with pytest.raises(TooLongError, match="would not fit in 1,024"):
            model.client().complete([Message("user", "far " * 1000)], seed=0)
        with pytest.raises(InputError, match="refuses them"):
            base.check({"images": "a test"})
        with pytest.raises(InputError, match=r"it serves small.*, not large"):
            MODELS.parse(keys | {"model": "large"}).check({})


def test_a_server_is_shown_pictures(python, tmp_path):
    flags = ['--limit-mm-per-prompt={"image":4}', f"--mm-processor-kwargs={json.dumps(WHOLE)}"]
    with served(python, tool("smolvlm"), tmp_path / "log", *flags) as server:
        agent = {"kind": "openai", "model": "small", "endpoints": [server.url], "max_tokens": 4}
        run = make_run(tmp_path, agent=agent, **VIEWS)
        shown = [Message("user", "<image>Colour?", (picture("red"),))]
        client = MODELS.parse(agent).client()
        length = client.complete(shown, seed=0).prompt_length
        with pytest.raises(TooLongError, match=f"a prompt of ({length}|{length + 2}) tokens"):
            client.complete(shown, seed=0, token_budget=length + 3)
        scores = client.score(shown, "It is", [" red.", " blue."])
    check_against_network(run, tool("smolvlm"), WHOLE, CLOSE, most=2)
    local = MODELS.parse(
        {"kind": "transformers", "model": str(tool("smolvlm")), "processor": WHOLE}
    )
    expected = local.client().score(shown, " It is", [" red.", " blue."])
    assert scores == [pytest.approx(one, abs=CLOSE) for one in expected]
    assert scores[0][0] > scores[1][0]


def test_an_engine_gives_tokens_scores_and_loads_adapters(python, versions, tmp_path):
    model = {"kind": "vllm", "model": str(tool("smollm")), "dtype": "float32", "max_tokens": 8}
    job = {
        "model": model | {"arguments": ENGINE | {"lora_target_modules": ADAPTED}},
        "checkpoints": [dict(checkpoint) for checkpoint, _ in versions[1:]],
        "questions": QUESTIONS,
        "texts": TEXTS,
        "output": str(tmp_path / "answers.json"),
    }
    script = Path(__file__).with_name("in_process.py")
    run_leaving_nothing([python, "-P", script, json.dumps(job)])
    answers = json.loads(Path(job["output"]).read_text())
    for found, (_, network) in zip(answers, [*versions, versions[0]], strict=True):
        replies = [Completion(**reply) for reply in found["replies"]]
        check_text(replies, found["scores"], network, [n for _, n in versions if n is not network])


def test_an_engine_plays_views_in_a_worker_and_ends_with_it(python, tmp_path):
    agent = {"kind": "vllm", "model": str(tool("smolvlm")), "dtype": "float32", "max_tokens": 4}
    agent |= {"processor": WHOLE, "arguments": ENGINE | {"limit_mm_per_prompt": {"image": 4}}}
    recipe = write_recipe(tmp_path, agent=agent, engine={"kind": "local", "workers": 1}, **VIEWS)
    run_leaving_nothing([python, "-m", "worldloom", "run", recipe])
    run = worldloom.open(tmp_path / "recipe")
    assert len(rows(run, "sequences")) == 4
    check_against_network(run, tool("smolvlm"), WHOLE, CLOSE, most=2)
