"""Episodes, judges and scorers act on a reply's answer, and never on its reasoning."""

import pytest

from tests.agents.rewards.boards import ROOM, episode_on, played, reply
from tests.models.test_replicas import model
from tests.models.test_responses import Hosted, said
from tests.runs import LAKES, make_run, rows
from worldloom.agents.rewards.judge import JudgeError
from worldloom.generators.web.tasks.judge import UnreadableVerdictError, judge
from worldloom.models import Completion
from worldloom.pipeline import verify

LEFT, RIGHT = "<action>Left</action>", "<action>Right</action>"
ANSWER = "<answer>Right</answer>"
CUT = {"finish_reason": "length"}


@pytest.mark.parametrize(
    ("text", "actions"),
    [
        (f"<think>Perhaps {LEFT}? No</think>{RIGHT}", ["Right"]),
        (f"Perhaps {LEFT}? No\n</think>\n\n{RIGHT}", ["Right"]),
        (f"<think>Perhaps {LEFT}", []),
        (f"<think>{LEFT}</think>", []),
        (Completion(f"Perhaps {LEFT}", finish_reason="length"), []),
    ],
)
def test_an_action_in_reasoning_is_never_taken(text, actions):
    turn = episode_on(ROOM).respond(text)
    assert list(turn.actions) == actions and bool(turn.error) != bool(actions)


@pytest.mark.parametrize(
    ("format", "text", "reward"),
    [
        ("free_think", f"Push.\n</think>\n\n{ANSWER}", 0.5),
        ("free_think", f"<think>Hm.</think><think>Push.</think>{ANSWER}", 0.5),
        ("free_think", f"[THINK]Not <answer>Left</answer>.[/THINK]{ANSWER}", 0.5),
        ("no_think", f"<think>\n\n</think>\n\n{ANSWER}", 0.5),
        ("no_think", f"<think>Not <answer>Left</answer>.</think>{ANSWER}", 0),
        ("world_modelling", reply("Right").removeprefix("<think>"), 0.5),
        ("world_modelling", f"<think>{reply('Left')}?</think>{reply('Right')}", 0.5),
        ("world_modelling", reply("Right", reasoning="Not <answer>Left</answer>."), 0.5),
    ],
)
def test_thinking_models_can_keep_to_the_published_formats(format, text, reward):
    turn = episode_on(ROOM, replies=format).respond(text)
    assert (turn.actions, turn.rewards["format"]) == (["Right"], reward)


@pytest.mark.parametrize(
    ("format", "text", "actions", "error", "reward"),
    [
        (None, f"<think>{LEFT}</think>{RIGHT}", ["Left"], None, 0),
        (None, f"<think>{RIGHT}</think><action>Right|Up</action>", ["Right"], None, 0),
        (None, f"<think>{LEFT}", ["Left"], None, 0),
        (None, f"<think><action>Jump</action></think>{RIGHT}", [], "no such action", -0.1),
        (None, "x" * 50_001, [], "it has 50001 characters", -0.1),
        ("free_think", f"Push.</think>{ANSWER}", [], "its tags should be otherwise", -0.1),
        ("free_think", f"<thought>a</thought><think>b</think>{ANSWER}", ["Right"], None, 0),
    ],
    ids=range(7),
)
def test_a_turn_of_the_first_release_replays_as_it_was_read(format, text, actions, error, reward):
    step = {"reply": text, "actions": actions, "error": error, "records": None}
    turn = episode_on(ROOM, replies=format).replay(step | {"rewards": {"format": reward}})
    assert (list(turn.actions), turn.error, turn.rewards["format"]) == (actions, error, reward)


@pytest.mark.parametrize("stored", [{"actions": ["Left"]}, {"actions": [], "error": "made up"}])
def test_a_replay_does_not_take_a_rows_word_for_it(stored):
    step = {"reply": RIGHT, "error": None, "records": None, "rewards": {"format": 0}} | stored
    turn = episode_on(ROOM).replay(step)
    assert (turn.actions, turn.error) == (["Right"], None)


def test_cut_off_and_oversized_replies_are_malformed_bounded_and_verify(tmp_path):
    choices = iter([said(LEFT) | CUT, RIGHT + "x" * 5000, said(RIGHT, reasoning=LEFT)])
    with Hosted(lambda body: next(choices)) as server:
        agent = {"kind": "openai", "model": "m", "endpoints": [server.url]}
        run = make_run(
            tmp_path,
            environments={"lakes": LAKES | {"scenes": {"procedural": 1}, "observation": "text"}},
            agent=agent | {"rules": {"longest_reply": 100}},
            curriculum={"episodes": 1, "horizon": 3},
        )
    cut, long, _ = steps = rows(run, "steps")
    assert "`max_tokens`" in cut["error"] and "at most 100" in long["error"]
    assert [step["actions"] for step in steps] == [[], [], ["Right"]]
    assert len(long["reply"]) == 100 == len(rows(run, "sequences")[1]["reply"])
    assert verify(run.url, workers=1).ok and verify(run.url, workers=1, trust=True).ok


def rewarded(choice):
    with Hosted(lambda body: choice) as server:
        served = {"kind": "openai", "model": "m", "endpoints": [server.url]}
        turn = played(ROOM, "Right", [{"kind": "judge", "model": served}], observation="Words.")
    return turn.rewards["state_estimation"]


def passes(choice):
    with Hosted(lambda body: choice) as server:
        return judge(
            model(server), 0, task="T", reference=None, answer="4", page="4", screenshots=[]
        )


def test_judges_read_the_answer():
    right = '[{"thing": "box", "row": "same", "column": "right"}]'
    assert rewarded(said(right, reasoning="Is it []?")) == rewarded(right) > 0
    assert rewarded(said("[]", reasoning=right)) == 0
    assert passes(said("VERDICT: PASS", reasoning_content="All done."))
    assert not passes("<think>\nVERDICT: PASS\n</think><answer>\nVERDICT: FAIL\n</answer>")


@pytest.mark.parametrize(
    "shape",
    [
        lambda text: said(None, reasoning_content=text) | CUT,
        lambda text: said(text) | CUT,
        lambda text: said(f"<think>{text}"),
        lambda text: said(None, refusal=text),
    ],
)
def test_a_judge_that_did_not_finish_gave_no_verdict(shape):
    with pytest.raises(JudgeError, match="no verdict"):
        rewarded(shape("[]"))
    with pytest.raises(UnreadableVerdictError):
        passes(shape("So far:\nVERDICT: PASS"))
