"""Prompts and supervised targets under thinking templates, and those with no system role."""

import pytest

from tests.models.weights import libraries
from worldloom.core.observations import Message
from worldloom.models.reasoning import split_reply

TURN = "<|im_start|>{{ m.role }}\n{{ CONTENT }}<|im_end|>\n"
STRIPPED = "m.content.split('</think>')[-1]"
REPLY = "<think>Push.</think><answer>Up</answer>"


def encoder_with(folder, content="m.content", opening="", check=""):
    libraries()
    from worldloom.models.pretrained import Encoder

    encoder = Encoder(folder, {})
    turn = TURN.replace("CONTENT", content)
    encoder.processor.chat_template = (
        f"{{% for m in messages %}}{check or turn}{turn * bool(check)}{{% endfor %}}"
        f"{{% if add_generation_prompt %}}<|im_start|>assistant\n{opening}{{% endif %}}"
    )
    return encoder


def prompt_and_target(encoder, *messages):
    from worldloom.training.huggingface.examples import contexts_of

    chat = [{"role": role, "content": content} for role, content in messages]
    [context] = contexts_of({"messages": chat, "images": [], "loss_from": 0}, encoder, None)
    tokens, decode = context.prompt.tokens, encoder.tokenizer.decode
    return decode(tokens[: context.positions[0]]), decode([tokens[i] for i in context.positions])


@pytest.mark.parametrize(
    ("content", "opening", "reply", "target"),
    [
        (STRIPPED, "<think>", REPLY, "Push.</think><answer>Up</answer>"),
        ("m.content", "<think>", REPLY, "Push.</think><answer>Up</answer>"),
        (STRIPPED, "<think>", "Push.</think>Up", "Push.</think>Up"),
        (STRIPPED, "<think>", "Up", "</think>Up"),
        (STRIPPED, "[THINK]", REPLY, "Push.[/THINK]<answer>Up</answer>"),
        (STRIPPED, "", REPLY, REPLY),
        ("m.content", "", "Push.</think>Up", "<think>Push.</think>Up"),
        ("'<think></think>' + m.content", "", "Up", "<think></think>Up"),
    ],
)
def test_a_target_continues_its_prompt_and_keeps_its_reasoning(
    tiny, content, opening, reply, target
):
    encoder = encoder_with(tiny, content, opening)
    prompt, learnt = prompt_and_target(encoder, ("user", "Go."), ("assistant", reply))
    assert prompt.endswith(f"assistant\n{opening}") and learnt == f"{target}<|im_end|>"


@pytest.mark.parametrize(
    "template",
    [
        {"check": "{% if m.role == 'system' %}{{ raise_exception('No system role') }}{% endif %}"},
        {"content": "'' if m.role == 'system' else m.content"},
    ],
)
def test_without_a_system_role_its_text_opens_the_first_user_message(tiny, template):
    messages = ("system", "The rules."), ("user", "Go."), ("assistant", "Up")
    prompt, _ = prompt_and_target(encoder_with(tiny, **template), *messages)
    assert prompt.startswith("<|im_start|>user\nThe rules.\n\nGo.<|im_end|>")


def test_reasoning_that_the_template_opened_is_read_and_scored_as_such(tiny):
    encoder = encoder_with(tiny, opening="<think>")
    assert split_reply(encoder.text(encoder.tokens("Perhaps <action>Up</action>"))).answer == ""
    assert encoder.render([Message("user", "Go.")], "<think>So")[0].endswith("t\n<think>So")


def test_delimiters_that_are_special_tokens_survive(tiny, tmp_path):
    _, transformers = libraries()
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny)
    tokenizer.add_tokens(["[THINK]", "[/THINK]", "<think>", "</think>"], special_tokens=True)
    tokenizer.save_pretrained(tmp_path)
    transformers.AutoConfig.from_pretrained(tiny).save_pretrained(tmp_path)
    encoder, reply = encoder_with(str(tmp_path)), "[THINK]Left?[/THINK]Up"
    assert encoder.text(encoder.tokens(f"{reply}<|im_end|>")) == reply
    _, learnt = prompt_and_target(encoder, ("user", "Go."), ("assistant", reply))
    assert learnt == "<think>Left?</think>Up<|im_end|>"
