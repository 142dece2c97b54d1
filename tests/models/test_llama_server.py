"""The `openai` kind against a real server: llama.cpp's, with SmolLM2."""

from pathlib import Path

import pytest

from tests.models.serving import llama_server, write_gguf
from tests.models.weights import libraries, logprobs_by
from tests.needs import library, program, tool
from tests.plugins import CORRIDOR
from tests.runs import make_run, rows
from worldloom import pipeline
from worldloom.core.errors import InputError
from worldloom.core.observations import Message
from worldloom.models import MODELS
from worldloom.models.client import OutageError, TooLongError

ASKED = [Message("user", "What is the capital of France?")]
RECIPE = {
    "environments": {"hall": CORRIDOR},
    "curriculum": {"rounds": 1, "episodes": 2, "group": 2, "horizon": 2},
}


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    program("llama-server")
    path = write_gguf(tool("smollm"), tmp_path_factory.mktemp("llama") / "smollm.gguf")
    yield path
    path.unlink()


@pytest.fixture(scope="module")
def server(weights):
    with llama_server(weights, "smollm", weights.with_name("log")) as running:
        yield running


def keys(server, **others):
    return {"kind": "openai", "model": "smollm", "endpoints": server.url, "max_tokens": 8, **others}


def test_its_tokens_and_log_probabilities_are_the_model_s(server):
    _, transformers = libraries()
    made = MODELS.parse(keys(server, temperature=0)).client().complete(ASKED, seed=0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tool("smollm"))
    network = transformers.AutoModelForCausalLM.from_pretrained(tool("smollm"), dtype="float32")
    chat = [{"role": "user", "content": ASKED[0].content}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
    assert "Paris" in made.text and made.prompt_length == len(prompt)
    assert tokenizer.decode(made.tokens, skip_special_tokens=True) == made.text
    assert made.logprobs == pytest.approx(logprobs_by(network, prompt, made.tokens), abs=0.05)


def test_prompts_are_counted_before_they_are_sent(server):
    client = MODELS.parse(keys(server)).client()
    needed = client.complete(ASKED, seed=0, max_tokens=1).prompt_length + 1
    client.complete(ASKED, seed=0, max_tokens=1, token_budget=needed)
    with pytest.raises(TooLongError, match=f"would not fit in {needed - 1}"):
        client.complete(ASKED, seed=0, max_tokens=1, token_budget=needed - 1)
    with pytest.raises(TooLongError, match="would not fit in 1,024"):
        client.complete([Message("user", "far " * 1100)], seed=0)


@pytest.mark.parametrize(
    ("section", "missing"),
    [({"datasets": ["rl_groups"]}, "token ids"), ({"diagnostics": {}}, "prompt log-probabilities")],
)
def test_what_it_silently_leaves_out_stops_a_run_at_the_start(server, tmp_path, section, missing):
    agent = keys(server, rules={"replies": "free_think"})
    with pytest.raises(InputError, match=rf"recipe.yaml:\d+: agent: .*needs {missing}, but http"):
        make_run(tmp_path, agent=agent, **RECIPE, **section)
    assert not (tmp_path / "recipe").exists()


def test_a_wrong_name_or_picture_is_refused(server):
    with pytest.raises(InputError, match="it serves smollm, not smol"):
        MODELS.parse(keys(server, model="smol")).check({})
    with pytest.raises(InputError, match="refuses them"):
        MODELS.parse(keys(server)).check({"images": "a test"})


@pytest.mark.slow
def test_its_tool_calls_are_played_and_answered(weights, tmp_path):
    """SmolLM2-135M knows no tools, so it gets Qwen's template and is shown a call to make."""
    template = Path(library("trl").__file__).with_name("chat_templates") / "qwen2_5.jinja"
    example = '<tool_call>\n{"name": "on", "arguments": {}}\n</tool_call>'
    rules = {"replies": "tool_calls", "turn_prompt": f"{{observation}}\nCopy this line:\n{example}"}
    forced = {"tool_choice": "required", "parallel_tool_calls": False}
    options = ["--jinja", "--chat-template-file", template]
    with llama_server(weights, "smollm", tmp_path / "log", *options) as server:
        agent = keys(server, rules=rules, temperature=0, max_tokens=40, extra_body=forced)
        one = {"curriculum": {"rounds": 1, "episodes": 1, "group": 1, "horizon": 2}}
        run = make_run(tmp_path, agent=agent, **RECIPE | one)
    steps, sequences = rows(run, "steps"), rows(run, "sequences")
    assert (sequences[0]["finish_reason"], steps[0]["actions"]) == ("tool_calls", ["on"])
    result = sequences[1]["messages"][-1]
    assert result["role"] == "tool" and result["content"].startswith(steps[0]["observation"])
    assert pipeline.verify(run.url, trust=True, workers=1).problems == []


@pytest.mark.slow
def test_a_run_stops_with_its_server_and_goes_on_with_it(server, tmp_path):
    make_run(tmp_path, until="generate", agent=keys(server), **RECIPE)
    server.kill()
    with pytest.raises(OutageError):
        make_run(tmp_path, agent=keys(server, patience=0.5), **RECIPE)
    server.start()
    run = make_run(tmp_path, agent=keys(server), **RECIPE)
    assert [(e["policy"], e["turns"]) for e in rows(run, "episodes")] == [("smollm", 2)] * 2
    sequences = rows(run, "sequences")
    assert [s["reply"] for s in sequences] == [s["reply"] for s in rows(run, "steps")]
    assert len({s["reply"] for s in sequences}) > 1 and not rows(run, "faults")
    assert all(len(s["logprobs"]) == len(s["tokens"]) > 0 for s in sequences)
    assert pipeline.verify(run.url).problems == []
