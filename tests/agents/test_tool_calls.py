"""Episodes under `replies: tool_calls`, and under prompts of the user's own."""

import base64
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.calculator import ADD, Calculator, Desk, called, grey
from worldloom.agents import Episode
from worldloom.agents.episode import AFTER_THE_END, CHECK_AGAIN
from worldloom.agents.model import OMITTED, windowed
from worldloom.agents.rules import Rules
from worldloom.core.errors import InputError
from worldloom.core.parsing import parse_settings
from worldloom.core.tools import action_tools
from worldloom.models import Completion

SUM = called("add", '{"b": 2, "a": 1}')
BLOCK = '<tool_call>{"name": "add", "arguments": {"a": 1, "b": 2}}</tool_call>'


def start(scene_class=Desk, actions_per_turn=None, replies="tool_calls", **rules):
    generator = Calculator(kind="calculator", actions_per_turn=actions_per_turn)
    scene = scene_class(generator, "desk", {})
    return Episode(scene, {"a": 1}, 4, 0, parse_settings(Rules, {"replies": replies} | rules, ""))


def message(*calls, content=None):
    return {"role": "assistant", "content": content, "tool_calls": list(calls)}


def test_parallel_calls_each_get_their_result_and_images_follow_in_a_user_message():
    episode = start()
    turn = episode.respond(message(called("plot", '{"shade": 9}'), SUM, content="First these."))
    assert (turn.actions, turn.reward) == (["plot(9)", "add(1, 2)"], 0)
    assert [len(m.pictures) for m in episode.latest_messages()] == [1, 0]
    _, _, reply, plot, added, shown = episode.chat()
    assert reply["content"] == "First these."
    assert [json.loads(c["function"]["arguments"]) for c in reply["tool_calls"]] == [
        {"shade": 9},
        {"a": 1, "b": 2},
    ]
    assert [(m["role"], m["tool_call_id"], m["content"]) for m in (plot, added)] == [
        ("tool", reply["tool_calls"][0]["id"], "Plot: (image below)"),
        ("tool", reply["tool_calls"][1]["id"], "3\nTurn 2 of 4."),
    ]
    [image] = shown["content"]
    assert base64.b64decode(image["image_url"]["url"].split(",")[1]) == grey(9).data
    *_, reply, _, _, shown = episode.chat("transformers")
    assert reply["tool_calls"][0]["function"]["arguments"] == {"shade": 9}
    assert shown["content"][0]["image"].getpixel((0, 0)) == (9, 9, 9)


@pytest.mark.parametrize(
    ("reply", "error", "answered_by"),
    [
        (message(content="Three."), "it calls no tool", "user"),
        (f"<think>{BLOCK}</think>", "it calls no tool", "user"),
        (f"<think>{BLOCK}", "never closed", "user"),
        (message(SUM, called("add", '{"a": 1,')), "not a name with a JSON object", "user"),
        (message(called("add", "[1, 2]")), "not a name with a JSON object", "user"),
        (message(called("add", '{"a": NaN, "b": 1}')), "not a name with a JSON object", "user"),
        (message(called("add", r'{"unit": "\ud800"}')), "not a name with a JSON object", "user"),
        ("<tool_call>" + "[" * 20_000, "not a name with a JSON object", "user"),
        (message(SUM, called("sum")), "there is no tool 'sum'", "tool tool"),
        (message(called("add", '{"a": 1}')), "'b' is a required property", "tool"),
        (message(called("add", '{"a": 1, "b": "2"}')), "argument 'b' of add is invalid", "tool"),
        (message(called("plot", '{"shades": 1}')), "did you mean 'shade'?", "tool"),
        (message(SUM, SUM, SUM), "a turn takes at most 2", "tool tool tool"),
        (message(called("answer", '{"sum": 3}'), SUM), "must be the last", "tool tool"),
        (BLOCK.replace("2}", r'2, "unit": "\u003cimage>"}'), "stands for an image", "tool"),
        (Completion(BLOCK, finish_reason="length"), "cut off", "tool"),
    ],
    ids=range(16),
)
def test_a_malformed_reply_does_nothing_and_leaves_a_valid_conversation(reply, error, answered_by):
    episode = start(actions_per_turn=2)
    turn = episode.respond(reply)
    assert error in turn.error and not turn.actions and not episode.stop_reason
    _, _, said, *answers = episode.chat()
    assert [m["role"] for m in answers] == answered_by.split()
    assert all(error in m["content"] for m in answers) and "<image>" not in json.dumps(said)
    ids = [m["tool_call_id"] for m in answers if m["role"] == "tool"]
    assert [call["id"] for call in said.get("tool_calls", ())] == ids


def test_an_early_answer_is_asked_for_again_in_its_own_result():
    episode = start(answers=2)
    turn = episode.respond(message(SUM, called("answer", '{"sum": 3}')))
    assert turn.results == ["3", f"3\n{CHECK_AGAIN}"] and not episode.stop_reason


def test_calls_after_the_end_are_answered_and_not_carried_out():
    class Brief(Desk):
        tools = action_tools(["stop"])
        actions = ("stop",)

    turn = start(Brief).respond(message(called("stop"), called("stop", "")))
    assert (turn.actions, turn.results) == (["stop"], ["Thanks.", AFTER_THE_END])


def test_a_scene_may_take_text_with_no_call_as_its_answer():
    class Talking(Desk):
        def parse_message(self, text):
            return self.parse_action(f"answer({text})")

    episode = start(Talking)
    episode.respond(message(content="<think>1 + 2</think> 3"))
    assert episode.success


def test_a_call_under_another_format_names_the_setting():
    episode = start(replies=None)
    with pytest.raises(InputError, match="replies: tool_calls"):
        episode.respond(message(SUM))
    assert not episode.turns and episode.tools is None
    assert "replies: tool_calls" in episode.respond(BLOCK).error
    assert episode.respond("<action>add( 1,b=2 )</action>").actions == ["add(1, 2)"]


TEXTS = st.lists(st.sampled_from([*'|\\"\n,)(é ', "</tool_call>", "</think>", "<think>", "a=1"]))


@settings(max_examples=40, deadline=None)
@given(st.fixed_dictionaries({}, optional={"unit": TEXTS.map("".join), "places": st.integers()}))
def test_arguments_reach_the_environment_as_they_were_in_every_format(optional):
    arguments = {"a": 0.1, "b": -2, **optional}
    [action] = start().respond(message(called("add", json.dumps(arguments)))).actions
    assert ADD.arguments(action) == arguments
    for episode in (start(), start(replies="free_think")):
        assert episode.respond(episode.reply_for([action])).actions == [action]


def test_any_action_has_a_tool_with_a_valid_name():
    actions = ["0", "go left", "go_left", "→", "act", "Up"]
    tools = action_tools(actions)
    assert [tool.action({}) for tool in tools] == actions
    names = ["action_0", "go_left", "action_n2", "action_n3", "action_n4", "Up"]
    assert [tool.name for tool in tools] == names


def test_a_window_keeps_a_result_for_every_call():
    episode = start()
    for _ in range(3):
        episode.respond(message(SUM, SUM))
    shown = [m for m in windowed(episode.messages(), 1) if m.role == "tool"]
    assert [m.content == OMITTED for m in shown] == [True] * 4 + [False] * 2


def test_prompts_are_the_users_own_and_their_braces_stay():
    episode = start(
        system_prompt='Answer as in {"sum": 1} or {x}. {task}',
        turn_prompt="[{turn}/{horizon}, {turns_left} left] {observation}",
    )
    episode.respond(message(called("add", '{"a": 1, "b": 2, "unit": " {turn}"}')))
    system, opening, _, result = (m.content for m in episode.messages())
    assert system == 'Answer as in {"sum": 1} or {x}. Add.'
    assert (opening, result) == ("[1/4, 4 left] What is 1 + 2?", "[2/4, 3 left] 3 {turn}")
    assert [m["role"] for m in start(system_prompt="").chat()] == ["user"]


@pytest.mark.parametrize(
    ("rules", "problem"),
    [
        ({"system_prompt": "{tasks}"}, "did you mean 'task'"),
        ({"system_prompt": "{observation}"}, "has no field {observation}"),
        ({"turn_prompt": "Go."}, "must hold {observation}"),
        ({"turn_prompt": "<image>{observation}"}, "may not hold <image>"),
    ],
)
def test_a_prompt_that_cannot_work_is_refused(rules, problem):
    with pytest.raises(InputError, match=problem):
        start(**rules)
