"""Separating reasoning from the answer, in each model family's delimiters."""

import pytest

from worldloom.models import Completion
from worldloom.models.reasoning import (
    continuation,
    delimiter_tokens,
    prefilled_opening,
    split_reply,
)

THOUGHT, ANSWER = "Perhaps <action>Left</action>? No.", "<action>Right</action>"
FAMILIES = {
    "deepseek": ("<think>", "</think>"),
    "claude": ("<thinking>", "</thinking>"),
    "gemini": ("<thought>", "</thought>"),
    "seed": ("<seed:think>", "</seed:think>"),
    "minimax": ("<mm:think>", "</mm:think>"),
    "k2": ("<ifm|think_fast>", "</ifm|think_fast>"),
    "mistral": ("[THINK]", "[/THINK]"),
    "kimi": ("◁think▷", "◁/think▷"),
    "kimi_k3": ("<|open|>think<|sep|>", "<|close|>think<|sep|>"),
    "gemma": ("<|channel>thought\n", "<channel|>"),
    "cohere": ("<|START_THINKING|>", "<|END_THINKING|>"),
    "apertus": ("<|inner_prefix|>", "<|inner_suffix|>"),
    "plamo": ("<|plamo:begin_think:plamo|>", "<|plamo:end_think:plamo|>"),
    "harmony": (
        "<|channel|>analysis<|message|>",
        "<|end|><|start|>assistant<|channel|>final<|message|>",
    ),
}
NEVER_PREFILLED = {
    "bedrock": ("<reasoning>", "</reasoning>"),
    "granite": ("Here is my thought process:", "Here is my response:"),
    "muse": ("to=self<|message|>", "<|eom|><|start|>assistant to=user<|message|>"),
    "harmony_without_special_tokens": ("analysis", "assistantfinal"),
}


@pytest.mark.parametrize("family", FAMILIES | NEVER_PREFILLED)
def test_reasoning_is_no_part_of_the_answer(family):
    opening, closing = (FAMILIES | NEVER_PREFILLED)[family]
    reply = split_reply(f"{opening}{THOUGHT}{closing}{ANSWER}")
    assert (reply.answer, [block.text for block in reply.blocks]) == (ANSWER, [THOUGHT])
    unclosed = split_reply(f"{opening}{THOUGHT}")
    assert unclosed.answer == "" and unclosed.unclosed.text == THOUGHT


@pytest.mark.parametrize("family", FAMILIES)
def test_a_template_may_write_the_opening_delimiter(family):
    opening, closing = FAMILIES[family]
    assert split_reply(f"{THOUGHT}{closing}{ANSWER}").answer == ANSWER
    assert prefilled_opening(f"user: use <think>!\nassistant\n{opening}") == opening
    assert prefilled_opening(f"assistant\n{opening}\n{closing}\n\n") == ""
    assert continuation(opening, f"<think>{THOUGHT}</think>{ANSWER}") == THOUGHT + closing + ANSWER
    assert continuation(opening, ANSWER) == closing + ANSWER


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("No reasoning. Here is my response: A", "No reasoning. Here is my response: A"),
        ("<think>one</think>A<THINK>two</THINK>B", "AB"),
        ("<think>The form is <think>x</think>L, so</think>A", "A"),
        ("<think>It says [/THINK] L</think>A", "A"),
        ("A<think>or rather L", "A"),
        ("<|channel|>final<|message|>A<|return|>", "A"),
        ("<|START_THINKING|>L<|END_THINKING|><|START_RESPONSE|>A<|END_RESPONSE|>", "A"),
        ("</think>" * 100_000 + "A", "A"),
    ],
    ids=range(8),
)
def test_the_answer_is_all_that_lies_outside_reasoning(text, answer):
    assert split_reply(text).answer == answer


def test_a_special_token_is_a_delimiter_only_with_the_rest_of_its_family():
    harmony = {"<|start|>", "<|channel|>", "<|message|>", "<|end|>"}
    assert delimiter_tokens(harmony | {"<|return|>"}) == harmony
    assert delimiter_tokens({"<|end|>", "<|user|>", "[THINK]"}) == {"[THINK]"}


@pytest.mark.parametrize("reason", ["length", "content_filter", "refusal"])
def test_an_incomplete_reply_has_no_answer(reason):
    assert Completion("Yes", finish_reason="stop").answer == "Yes"
    assert Completion("Yes", finish_reason=reason).answer == ""
