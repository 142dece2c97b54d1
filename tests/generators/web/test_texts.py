"""Actions and pages as text. None of this needs a browser."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.generators.web.serving import generated
from worldloom.agents.replies import ReplyStyle, format_reply, parse_reply
from worldloom.core.environment import BadActionError
from worldloom.generators.web.actions import Action, parse_action
from worldloom.generators.web.pages import Item, Page, read_page

AWKWARD = ["|", "</action>", "<answer>", "<image>", '"', "\\", "\n", ")|click(2", "é", "\u2028"]
TEXTS = st.lists(st.sampled_from(AWKWARD) | st.text(max_size=5), max_size=6).map("".join)
SCENE = generated("wiki")


@given(TEXTS, st.sampled_from(["type", "search", "answer"]), st.sampled_from([None, ReplyStyle()]))
def test_any_text_survives_a_reply(text, verb, style):
    action = Action(verb, 7 * (verb == "type"), f" {text}x ")
    [parsed] = parse_reply(format_reply([str(action)], style), SCENE, style)
    assert parsed == str(action) and parse_action(parsed) == action


@pytest.mark.parametrize(
    ("written", "canonical"),
    [
        (" Click( [12] )\n", "click(12)"),
        ("back()", "back"),
        ("SCROLL('Down')", "scroll(down)"),
        ("type(3, red, or blue (dark))", 'type(3, "red, or blue (dark)")'),
        ("type(3, '')", 'type(3, "")'),
        ("answer(a | b)", 'answer("a | b")'),
        (r'answer("C:\Users")', r'answer("C:\\Users")'),
    ],
)
def test_sloppy_actions_are_understood(written, canonical):
    assert SCENE.parse_action(written) == canonical


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("clik(2)", "did you mean 'click'"),
        ("click(Buy now)", r"click\(N\)"),
        ("click(1)|click(2)", "one action"),
        ('type(1, "a")|type(2, "b")', "one action"),
        ("answer()", "TEXT"),
        (r'answer("\ud800")', "whole characters"),
    ],
)
def test_bad_actions_are_told_why(written, message):
    with pytest.raises(BadActionError, match=message):
        SCENE.parse_action(written)


@given(TEXTS.filter(lambda text: text and "<image>" not in text), st.none() | st.integers(0, 100))
def test_no_text_on_a_page_can_pass_for_a_control(text, scrolled):
    items = (
        Item("text", f'{text}"\n[9] button "Pay'),
        Item("combobox", text, 1, text, (text, "b"), ("disabled",), depth=2),
    )
    page = Page("http://a.test/", "Title", scrolled, items)
    assert read_page(f"A notice.\n{page.text}\nTurn 2 of 9.") == page
