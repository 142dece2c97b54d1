"""Check-again, stops from outside and malformed replies, in episodes and in stored runs."""

import json
import random
import shutil

import pytest

from tests.agents.rewards.boards import LAKE, ROOM, episode_on, reply
from tests.pipeline.verification.test_verify import forge, problems
from tests.runs import LAKES, ROOMS, make_run, rows
from tests.scenes import make_scene
from worldloom.agents import Episode
from worldloom.agents.episode import CHECK_AGAIN
from worldloom.agents.replies import format_reply
from worldloom.agents.rules import Rules
from worldloom.core.errors import InputError
from worldloom.pipeline import verify

READERS = "tests.agents.rewards.readers"
FEW_LAKES = LAKES | {"scenes": {"procedural": 1}, "observation": "text"}


@pytest.fixture(scope="module")
def room():
    scene = make_scene("views", image={"size": 64}, scenes={"procedural": 1, "rooms": {"max": 1}})
    return scene, next(iter(scene.draw_instances(random.Random(0), 1)))


def test_only_the_last_answer_counts(room):
    scene, instance = room
    episode = Episode(scene, instance, 6, 0, Rules(answers=3))
    wrong = episode.environment.answer_here()
    first = episode.respond(format_reply([*instance["solution"], wrong]))
    assert first.actions == instance["solution"] and first.error is None and first.reward == 0
    assert CHECK_AGAIN in episode.messages()[-1].content and episode.messages()[-1].pictures
    assert episode.respond(format_reply([wrong])).actions == [] and not episode.stop_reason
    last = episode.respond(format_reply([episode.environment.answer_here()]))
    assert (episode.stop_reason, episode.success) == ("ended", True)
    assert last.rewards["format"] == scene.settings.format_rewards.answer > 0


def test_a_right_answer_is_lost_if_the_turns_run_out_before_it_is_repeated(room):
    scene, instance = room
    episode = Episode(scene, instance, 2, 0, Rules(answers=2))
    episode.respond(format_reply(instance["solution"]))
    episode.respond(format_reply([episode.environment.answer_here()]))
    assert (episode.stop_reason, episode.success, episode.reward) == ("horizon", False, 0)


@pytest.mark.parametrize("kind", ["expert", "random", "frontier"])
def test_scripted_agents_keep_to_the_rules(tmp_path, kind):
    agent = {"kind": kind, "rules": {"answers": 3, "replies": "free_think"}}
    rooms = ROOMS | {"scenes": {"procedural": 1, "rooms": {"max": 1}}}
    curriculum = {"episodes": 4, "group": 1, "horizon": 6}
    run = make_run(tmp_path, environments={"rooms": rooms}, agent=agent, curriculum=curriculum)
    episodes, steps = rows(run, "episodes"), rows(run, "steps")
    assert {episode["stop_reason"] for episode in episodes} == {"ended"}
    assert kind != "expert" or all(episode["success"] for episode in episodes)
    assert sum(CHECK_AGAIN in step["observation"] for step in steps) == 2 * len(episodes)
    assert not any(step["error"] for step in steps)
    assert kind != "expert" or not problems(run.url)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Right", "its tags should be <think><observation>"),
        (reply("Rihgt"), "'Rihgt' is not an action; did you mean 'Right'?"),
        (reply("Right", reasoning="x" * 400), "characters, and may have at most 300"),
        (reply("Right", reasoning="<image>"), "the mark that stands for an image"),
        (reply("Right|Right|Right|Right"), "a turn takes at most 3"),
    ],
)
def test_a_malformed_reply_is_told_why_and_changes_nothing(text, cause):
    episode = episode_on(ROOM, replies="world_modelling", longest_reply=300)
    turn = episode.respond(text)
    assert cause in turn.error and turn.error in episode.messages()[-1].content
    assert episode.state == episode.start and turn.rewards == {"task": 0, "format": -0.1}
    assert all(m.content.count("<image>") == len(m.pictures) for m in episode.messages())


def test_text_outside_the_format_loses_only_its_reward():
    fields = {"observation": "The player is at row 0, column 0."}
    neat, chatty = (
        episode_on(LAKE, replies="world_modelling").respond(opening + reply("Right", **fields))
        for opening in ("\n", "Sure! ")
    )
    assert neat.rewards == chatty.rewards | {"format": 0.5} and chatty.rewards["format"] == 0
    assert chatty.actions == ["Right"] and chatty.rewards["state_estimation"] > 0


def test_a_stop_from_outside_keeps_the_rewards_and_cannot_pass_for_an_ending():
    episode = episode_on(LAKE, replies="world_modelling")
    episode.respond(reply("Right"))
    with pytest.raises(ValueError, match="other than ended"):
        episode.stop("ended")
    episode.stop("context")
    assert (episode.stop_reason, episode.reward) == ("context", 0.5)
    with pytest.raises(RuntimeError, match="context"):
        episode.respond(reply("Right"))


@pytest.mark.parametrize(
    ("environment", "rules", "cause"),
    [
        (FEW_LAKES, {"rewards": ["exact"]}, "needs `replies` with an observation or a prediction"),
        (ROOMS, {"replies": "world_modelling", "rewards": ["exact"]}, "has no facts"),
        (FEW_LAKES, {"replies": "world_modeling"}, "world_modelling"),
        (FEW_LAKES, {"format_reward": 0.1}, "applies only with `replies`"),
        (FEW_LAKES, {"rewards": ["exakt"]}, "did you mean 'exact'"),
    ],
)
def test_rules_that_cannot_hold_are_refused_before_any_work(tmp_path, environment, rules, cause):
    with pytest.raises(InputError, match=cause):
        make_run(
            tmp_path, environments={"e": environment}, agent={"kind": "random", "rules": rules}
        )
    assert not (tmp_path / "recipe").exists()


def waffle(folder, **rules):
    agent = {"kind": f"{READERS}:Waffler", "rules": {"replies": "world_modelling", **rules}}
    curriculum = {"episodes": 12, "horizon": 4}
    return make_run(folder, environments={"lakes": FEW_LAKES}, agent=agent, curriculum=curriculum)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    return waffle(tmp_path_factory.mktemp("rules"))


def test_each_component_is_stored_and_replayed(stored):
    paid = [step for step in rows(stored, "steps") if not step["error"]]
    assert 0 < len(paid) < len(rows(stored, "steps"))
    for step in paid:
        assert [*dict(step["rewards"])] == ["task", "format", "state_estimation", "prediction"]
        assert [*dict(step["scores"])] == ["state_estimation_f1", "prediction_f1"]
        assert step["reward"] == pytest.approx(sum(dict(step["rewards"]).values()))
    assert stored.status()["stop_reasons"]["context"]
    findings = verify(stored.url, workers=1)
    assert findings.ok and findings.rows["episodes", "replayed"] == 12 and not findings.reasons


def first_paid(change):
    return lambda steps: change(next(step for step in steps if not step["error"]))


def shifted(step):
    rewards = dict(step["rewards"])
    step["rewards"] = rewards | {"format": 0.25, "prediction": rewards["prediction"] + 0.25}


@pytest.mark.parametrize(
    ("table", "change", "problem"),
    [
        ("steps", first_paid(shifted), "wrong reward"),
        ("steps", first_paid(lambda step: step.update(scores=None)), "wrong reward"),
        ("episodes", lambda episodes: episodes[0].update(rules=None), "turn"),
        (
            "episodes",
            lambda episodes: [e.update(stop_reason="context") for e in episodes],
            "it ends as",
        ),
    ],
)
def test_forged_rewards_rules_and_stops_are_found(stored, tmp_path, table, change, problem):
    run = shutil.copytree(stored.url, tmp_path / "run")
    forge(run, table, change, "lakes")
    assert problem in problems(run)


def test_a_reward_named_by_module_path_is_paid_again_only_with_trust(tmp_path):
    run = waffle(tmp_path, rewards=["exact", f"{READERS}:Brevity"])
    paid = [dict(step["rewards"]) for step in rows(run, "steps") if not step["error"]]
    assert all(rewards["brevity"] < 0 and "prediction" in rewards for rewards in paid)
    assert json.loads(rows(run, "episodes")[0]["rules"])["rewards"][1]["kind"].endswith("Brevity")
    wary, trusting = (verify(run.url, workers=1, trust=trust) for trust in (False, True))
    assert wary.ok and wary.needs_trust and wary.rows["rewards", "not replayable"] == len(paid)
    assert trusting.ok and not trusting.needs_trust and not trusting.reasons
