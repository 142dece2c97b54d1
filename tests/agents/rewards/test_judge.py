"""The model judge: what it is shown, what its verdicts earn, and what happens without one."""

import json
import time

import pytest

from tests.agents.rewards.boards import LAKE, ROOM, played, reply
from tests.models.simulated import Simulated
from tests.needs import library
from tests.runs import LAKES, make_run, rows
from tests.scenes import make_scene
from worldloom.agents import Episode
from worldloom.agents.formats import Reply
from worldloom.agents.rewards.judge import JudgeError
from worldloom.agents.rules import Rules
from worldloom.core.errors import WorldloomError
from worldloom.core.seeds import seeded
from worldloom.pipeline import verify

READERS = "tests.agents.rewards.readers"


def judge(says, log=None, **keys):
    model = {"kind": f"{READERS}:Parrot", "model": says, "log": log and str(log)}
    return [{"kind": "judge", "model": model, **keys}]


def records(*found):
    return json.dumps([dict(zip(("thing", "row", "column"), r, strict=True)) for r in found])


def test_on_a_board_the_judge_lists_relations_without_seeing_the_truth(tmp_path):
    says = records(
        ("box", "same", "right"), ("box", "below", "right of"), ("target", "same", "left")
    )
    log = tmp_path / "asked"
    turn = played(ROOM, "Right", judge(f"```json\n{says}\n```", log), observation="Some words.")
    assert turn.rewards["state_estimation"] == pytest.approx(0.5 * (0.5 * 1 + 0.5 * 0))
    assert turn.rewards["prediction"] == 0 == turn.scores["state_estimation_exact"]
    [(instructions, text)] = map(
        json.loads, log.read_text().splitlines()
    )  # none for an empty field
    assert text == "Some words." and not any(map(str.isdigit, instructions))


def test_a_side_that_is_left_out_agrees_with_none():
    turn = played(LAKE, "Up", judge('[{"thing": "goal", "row": "below"}]'), observation="Down.")
    assert turn.rewards["state_estimation"] == pytest.approx(0.5 * 0.7 * 0.5)


@pytest.mark.parametrize(("says", "score"), [("**Yes**, no doubt.", 1), ("I would say no.", 0)])
def test_elsewhere_it_compares_with_the_truth(tmp_path, says, score):
    library("mujoco")
    scene, log = make_scene("manipulation", task="stack"), tmp_path / "asked"
    rules = Rules(replies="world_modelling", rewards=judge(says, log))
    episode = Episode(scene, next(iter(scene.draw_instances(seeded(0), 1))), 3, 0, rules)
    turn = episode.respond(reply(episode.environment.expert_actions()[0], prediction="Held."))
    assert turn.rewards["prediction"] == 0.5 * score
    assert "cube is held" in log.read_text()


def test_no_verdict_is_an_error_and_not_a_zero(tmp_path):
    with pytest.raises(JudgeError, match="no verdict in 3 tries: 'Nice board!'"):
        played(ROOM, "Right", judge("Nice board!", tmp_path / "asked"), observation="Words.")
    assert len((tmp_path / "asked").read_text().splitlines()) == 3


def judged_run(folder, rewards, **keys):
    rules = {"replies": "world_modelling", "rewards": rewards}
    return make_run(
        folder,
        environments={"lakes": LAKES | {"scenes": {"procedural": 1}, "observation": "text"}},
        agent={"kind": f"{READERS}:Waffler", "rules": rules},
        curriculum={"rounds": 2, "episodes": 8, "horizon": 3},
        **keys,
    )


def test_a_poor_text_is_penalised_once_earlier_rounds_have_repeated_it(tmp_path):
    run = judged_run(tmp_path, judge("[]", tmp_path / "asked"))
    rounds = {episode["episode"]: episode["round"] for episode in rows(run, "episodes")}
    paid = [
        (rounds[s["episode"]], dict(s["rewards"])) for s in rows(run, "steps") if not s["error"]
    ]
    # Its observations are all the same, and its predictions all differ.
    assert {(n, r["state_estimation"], r["prediction"]) for n, r in paid} == {
        (1, 0, 0),
        (2, -0.05, 0),
    }
    asked = (tmp_path / "asked").read_text()
    findings = verify(run.url, workers=1, trust=True)
    assert findings.ok and findings.rows["rewards", "not replayable"] == len(paid)
    assert (tmp_path / "asked").read_text() == asked


def test_a_text_that_is_said_once_in_each_round_becomes_frequent():
    [reward], notes = Rules(replies="world_modelling", rewards=judge("[]")).rewards, {}
    told = [reward.remembering([Reply("Up", observation="Far.")], notes) for _ in range(2)]
    assert [found.frequent["state_estimation"] for found in told] == [[], ["Far."]]


def test_a_frequent_text_that_is_good_is_not_penalised():
    says = records(("goal", "below", "right"))
    rewards = judge(says, frequent={"state_estimation": ["Far off."]})
    assert played(LAKE, "Up", rewards, observation="Far off.").rewards["state_estimation"] == 0.35


def test_the_frequent_texts_are_not_offered_as_a_key():
    with pytest.raises(ValueError, match="choose from: kind, model, prediction"):
        Rules(replies="world_modelling", rewards=judge("[]", zzz=1))


def test_an_outage_is_a_fault_and_the_run_resumes_after_it(tmp_path, monkeypatch):
    monkeypatch.setenv("OUTAGE", "1")
    with pytest.raises(WorldloomError, match="the judge is out of reach"):
        judged_run(tmp_path, judge("[]"))
    run = judged_run(tmp_path, judge("[]"), name="tolerant", failure_budget=1)
    faulty = [episode for episode in rows(run, "episodes") if episode["stop_reason"] == "fault"]
    assert len(faulty) == len(rows(run, "faults")) > 10 and {e["reward"] for e in faulty} == {None}
    assert all(step["error"] for step in rows(run, "steps"))  # no judged turn has been stored
    monkeypatch.delenv("OUTAGE")
    assert "fault" not in judged_run(tmp_path, judge("[]")).status()["stop_reasons"]


def test_a_judge_is_held_to_its_own_concurrency(tmp_path):
    def slowly(body):
        time.sleep(0.02)
        return "[]"

    says = reply("Up", observation="Far.", prediction="Far.")
    with Simulated(lambda body: says) as player, Simulated(slowly) as reader:
        served = {"kind": "openai", "model": "m"}
        model = served | {"endpoints": [reader.url], "concurrency": 2}
        rules = {"replies": "world_modelling", "rewards": [{"kind": "judge", "model": model}]}
        make_run(
            tmp_path,
            environments={"lakes": LAKES | {"scenes": {"procedural": 1}}},
            agent=served | {"endpoints": [player.url], "concurrency": 12, "rules": rules},
            curriculum={"episodes": 12, "horizon": 1},
        )
    assert len(reader.chats) >= 12 and reader.peak <= 2


def test_a_served_judge_is_asked_as_published_and_its_address_is_not_stored():
    with Simulated(lambda body: records(("goal", "below", "right"))) as server:
        model = {"kind": "openai", "model": "m", "endpoints": [server.url], "api_key": "hush"}
        rewards = [{"kind": "judge", "model": model | {"patience": 0.05}}]
        assert played(LAKE, "Up", rewards, prediction="Far.").rewards["prediction"] == 0.35
        [(asked, _)] = server.chats
        assert asked["temperature"] == 0.1 and 400 in asked.values()
    stored = Rules(replies="world_modelling", rewards=rewards).stored()
    assert "hush" not in stored and server.url not in stored
    with pytest.raises(JudgeError, match="out of reach"):
        played(LAKE, "Up", rewards, prediction="Far.")


def test_the_repetition_penalty_is_what_a_poor_frequent_text_scores():
    rewards = judge("[]", frequent={"state_estimation": ["Far off."]}, repetition_penalty=0.4)
    assert played(LAKE, "Up", rewards, observation="Far off.").rewards["state_estimation"] == -0.2
