"""Tool calls through servers and chat templates, in whole runs, and as targets of training."""

import json
from pathlib import Path

import pytest

from tests.calculator import CALCULATOR, Desk, called
from tests.models.simulated import Answer, Simulated, is_greeting
from tests.models.test_agents import agent, play
from tests.models.weights import libraries
from tests.needs import library
from tests.runs import LAKES, ROOMS, rows
from worldloom import pipeline
from worldloom.core.errors import InputError
from worldloom.core.observations import Message
from worldloom.core.tools import tools_cell
from worldloom.models.calls import ToolCall, read_calls, write_calls

RULES = {"replies": "tool_calls"}
TOOLS = [tool.schema for tool in Desk.tools]
CALLS = [ToolCall("add", {"a": 1, "b": 2.5, "unit": ' "7"\n<b>'}), ToolCall("plot", {"shade": 3})]


class Calling(Simulated):
    """Gives these messages in turn. Its template shows tools, unless `omitted` names them."""

    def __init__(self, *messages, **options):
        super().__init__(**options)
        self.messages = messages

    def _chat(self, body, text):
        response = super()._chat(body, text)
        if not is_greeting(body):
            turn = sum(message["role"] == "assistant" for message in body["messages"])
            response["choices"][0]["message"] = self.messages[turn]
        return response

    def _prompt(self, body):
        return [7] * bool(body.get("tools") and "tools" not in self.omitted) + super()._prompt(body)


SCRIPT = (
    {"content": None, "tool_calls": [called("plot", '{"shade": 5}'), called("plot")]},
    {"content": "Hm.", "tool_calls": [called("add", "{oops")]},
    {"content": None, "reasoning": "So.", "tool_calls": [called("answer", '{"sum": 2}')]},
)


def test_a_servers_calls_are_played_stored_verified_and_cloned(tmp_path):
    datasets = [
        "rl_groups",
        "filtered_bc",
        {"kind": "filtered_bc", "name": "all", "per": "episode"},
    ]
    world = CALCULATOR | {"instances_per_scene": 1}
    with Calling(*SCRIPT) as server:
        player = agent(server, rules=RULES | {"turn_prompt": "{observation} ({turn})"})
        run = play(tmp_path, player, world, recipe={"datasets": datasets}, episodes=1)
    last, _ = server.chats[-1]
    roles = ["system", "user", "assistant", "tool", "tool", "user", "assistant", "user"]
    assert last["tools"] == TOOLS and [m["role"] for m in last["messages"]] == roles
    steps = rows(run, "steps")
    assert [step["actions"] for step in steps] == [["plot(5)", "plot"], [], ["answer(2)"]]
    assert [step["results"] for step in steps] == [["Plot: <image>"] * 2, None, ["Thanks."]]
    assert len(set(steps[0]["frames"])) == 2

    samples = sorted(rows(run, "samples"), key=lambda row: (row["dataset"], len(row["messages"])))
    whole, first, third = samples  # the malformed second turn is no sample
    assert whole["loss_mask"] == [True, False, True] and third["messages"] == whole["messages"]
    assert [m["content"] for m in whole["messages"][3:5]] == ["Plot: <image>", "Plot: <image> (2)"]
    assert (len(first["images"]), len(third["images"])) == (0, 2)
    [trajectory] = rows(run, "trajectories")
    sampled = [token for row in rows(run, "sequences") for token in row["tokens"]]
    assert [
        t for t, on in zip(trajectory["tokens"], trajectory["mask"], strict=True) if on
    ] == sampled
    assert all(json.loads(row["tools"]) == TOOLS for row in (*samples, trajectory))
    findings = pipeline.verify(run.url, trust=True, workers=1)
    assert findings.ok and findings.rows["samples", "replayed"] == 3


def test_a_server_that_passes_over_tools_is_told_of_them_in_text(tmp_path):
    script = [{"content": write_calls(CALLS[:1])}] * 2
    with Calling(*script, omitted=["tools"]) as server:
        player = agent(server, rules=RULES, extra_body={"tool_choice": "required"})
        run = play(tmp_path, player, CALCULATOR, episodes=1, horizon=2)
    body, _ = server.chats[-1]
    system, _, _, result = body["messages"]
    assert "Adds two numbers." in system["content"] and not {"tools", "tool_choice"} & body.keys()
    assert result["role"] == "user" and result["content"].startswith("<tool_response>\n3.5")
    assert not any(step["error"] for step in rows(run, "steps"))


def test_a_wrong_setup_stops_the_run_and_is_not_the_agents_failure(tmp_path):
    def refuse_tools(path, body, headers):
        if body and "tools" in body:
            raise Answer(400, '"auto" tool choice requires a parser')

    with Calling(*SCRIPT, before=refuse_tools) as server:
        with pytest.raises(InputError, match="--enable-auto-tool-choice"):
            play(tmp_path, agent(server, rules=RULES), CALCULATOR, "refused", episodes=1)
        with pytest.raises(InputError, match="replies: tool_calls"):
            play(tmp_path, agent(server), CALCULATOR, "unasked", episodes=1)


def test_scripted_agents_do_and_see_the_same_as_in_any_other_format(tmp_path):
    environments = {
        "lakes": LAKES | {"scenes": {"procedural": 2}, "actions_per_turn": 3},
        "rooms": ROOMS | {"scenes": {"procedural": 1, "rooms": {"max": 1}}, "image": {"size": 32}},
    }
    recipe = {"environments": environments, "splits": {"train": 1.0}}
    plain, calling = (
        play(tmp_path, {"kind": "expert", "rules": rules}, name=name, recipe=recipe, episodes=4)
        for name, rules in {"plain": None, "calling": RULES}.items()
    )

    def turns(run):
        columns = ("turn", "actions", "observation", "frames", "reward")
        return sorted([step[name] for name in columns] for step in rows(run, "steps"))

    assert turns(calling) == turns(plain)
    assert any(len(step["results"]) > 1 for step in rows(calling, "steps"))
    assert any(step["actions"][-1].startswith("answer(") for step in rows(calling, "steps"))


@pytest.fixture(scope="module")
def encoder_for(tiny):
    """SmolLM's tokenizer under a real model's chat template, as TRL ships them."""
    libraries()
    from worldloom.models.pretrained import Encoder

    folder, base = Path(library("trl").__file__).with_name("chat_templates"), Encoder(tiny, {})

    def make(template):
        encoder = object.__new__(Encoder)
        vars(encoder).update(vars(base))
        encoder.tokenizer.chat_template = (folder / f"{template}.jinja").read_text("utf-8")
        encoder.tokenizer.response_template = None
        return encoder

    return make


def written_by(encoder, calls):
    """A reply as the chat template itself writes it, with no code of ours."""
    asked, render = [{"role": "user", "content": "Go."}], encoder.tokenizer.apply_chat_template
    listed = [{"id": "abcdefghi", "type": "function", "function": c._asdict()} for c in calls]
    reply = {"role": "assistant", "content": "", "tool_calls": listed}
    prompt = render(asked, tools=TOOLS, add_generation_prompt=True, tokenize=False)
    whole = render([*asked, reply], tools=TOOLS, tokenize=False)
    assert whole.startswith(prompt)
    return whole.removeprefix(prompt)


@pytest.mark.parametrize(
    "template",
    ["qwen2_5", "qwen3", "qwen3_5_think", "glm4moe", "llama3_1", "mistral_nemo", "gemma4"],
)
def test_a_local_models_own_syntax_is_read_and_trained_on(encoder_for, template):
    from worldloom.training.huggingface.examples import contexts_of

    encoder, calls = encoder_for(template), CALLS[:1] if template == "llama3_1" else CALLS
    if template == "gemma4":  # whose syntax only its `response_template` describes
        with pytest.raises(InputError, match="cannot be read in process"):
            encoder.check_reads_calls(TOOLS)
        encoder = encoder_for(template)
        library("trl.chat_template_utils").add_response_schema(encoder.tokenizer)
    written = written_by(encoder, calls).removesuffix("\n").removesuffix("<|im_end|>")
    reply = encoder.completion([0], [*encoder.tokens(written), 2], [], "stop", TOOLS)
    assert read_calls(reply.text).calls == calls

    messages = [
        {"role": "user", "content": "Go."},
        {"role": "assistant", "content": write_calls(calls)},
    ]
    sample = {"messages": messages, "images": [], "tools": tools_cell(Desk.tools)}
    [(prompt, positions)] = contexts_of(sample, encoder, None)
    decode = encoder.tokenizer.decode
    assert "Adds two numbers." in decode(prompt.tokens[: positions[0]])
    target = decode([prompt.tokens[at] for at in positions])
    assert target.replace("call00000", "abcdefghi").replace("call00001", "abcdefghi") == (
        f"{written}<|im_end|>"
    )


@pytest.mark.parametrize("template", ["qwen2_5", "smollm2"])
def test_only_targets_have_a_loss_and_results_and_mistakes_are_context(encoder_for, template):
    from worldloom.training.huggingface.examples import contexts_of

    wrong, right = (write_calls([ToolCall("answer", {"sum": n})]) for n in (41, 42))
    turns = [("user", "Go."), ("assistant", write_calls(CALLS[1:])), ("tool", "Plotted.")]
    turns += [("assistant", wrong), ("tool", "Wrong."), ("assistant", right)]
    sample = {"messages": [Message(*turn)._asdict() for turn in turns], "images": []}
    sample |= {"tools": tools_cell(Desk.tools), "loss_mask": [True, False, True]}
    encoder = encoder_for(template)
    [(prompt, positions)] = contexts_of(sample, encoder, None)
    learnt = encoder.tokenizer.decode([prompt.tokens[at] for at in positions])
    assert learnt == f"{write_calls(CALLS[1:])}<|im_end|>{right}<|im_end|>"
    whole = encoder.tokenizer.decode(prompt.tokens)
    assert all(text in whole for text in (wrong, "Adds two", "<tool_response>\nPlotted.\n"))
