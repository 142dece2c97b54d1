"""The curriculum and its groups, with no socket and no recording."""

import json
import random
from collections import Counter

import pytest

import worldloom
from tests.pipeline.serve.parts import HALLS, LENGTH, OPEN, WALK, eventually, finish
from tests.runs import LAKES, make_run, write_recipe
from worldloom import InputError
from worldloom.pipeline import Coordinator, EpisodeError
from worldloom.pipeline.serve import coordinator as coordinator_module

ADAPTIVE = "curriculum={episodes: 60, horizon: {kind: adaptive, min: 2, max: 8, probe: 0.3}}"
GROWING = "curriculum.horizon={kind: additive, min: 1, max: 9}"


def coordinate(run, *overrides, **options):
    return Coordinator(run, overrides=overrides, trust=True, **options)


@pytest.mark.parametrize("order", range(3))
def test_outcomes_in_any_order_decide_as_a_curriculum_given_them_at_once(halls, order):
    settings = {"horizon": {"kind": "adaptive", "min": 2, "max": 8, "probe": 0.3}}
    oracle = worldloom.Curriculum(settings, halls.instances(trust=True))
    tasks = oracle.draw(60)
    ends = ({"success": t["horizon"] >= LENGTH, "turns": min(LENGTH, t["horizon"])} for t in tasks)
    oracle.update(task | end for task, end in zip(tasks, ends, strict=True))
    with coordinate(halls, ADAPTIVE) as coordinator:
        episodes = [coordinator.start() for _ in range(60)]
        assert Counter((e.labels["instance"], e.labels["horizon"]) for e in episodes) == Counter(
            (task["instance"], task["horizon"]) for task in tasks
        )
        random.Random(order).shuffle(episodes)
        for episode in episodes[1:]:
            finish(episode)
        assert coordinator.status()["horizons"] == {"halls": {"": 2}}
        finish(episodes[0])
        assert coordinator.status()["horizons"] == oracle.horizons == {"halls": {"": 3}}
    assert not OPEN


def test_a_slow_episode_holds_up_no_round_and_counts_in_a_later_one(halls):
    with coordinate(halls, GROWING) as coordinator:
        slow = coordinator.start()
        assert [finish(coordinator.start()).turns for _ in range(24)] == [1] * 8 + [2] * 8 + [3] * 8
        assert finish(slow).turns == 1
        assert coordinator.status().items() >= {"round": 4, "spent": 1, "running": 0}.items()


def test_a_budget_may_be_in_turns(halls):
    with coordinate(halls, "curriculum={steps: 7}") as coordinator:
        rounds = [coordinator.status()["round"] for _ in range(4) if finish(coordinator.start())]
    assert rounds == [1, 1, 2, 2]


def test_groups_share_a_task_and_count_as_a_whole(halls, monkeypatch):
    def tasks(count, **request):
        episodes = [finish(coordinator.start(**request)) for _ in range(count)]
        assert len({episode.labels["seed"] for episode in episodes}) == count
        return [*Counter((e.labels["group"], e.labels["instance"]) for e in episodes).values()]

    with coordinate(halls, "curriculum={episodes: 100, group: 2}") as coordinator:
        assert tasks(4) == [2, 2]
        assert tasks(5, group="a") == [5]
        assert tasks(6, group="b", group_size=3) == [3, 3]
        assert tasks(4, index=1) == [2, 2]
        assert tasks(2, split="validation") == [1, 1]
        assert coordinator.status()["spent"] == 19
        assert tasks(2, group=7, group_size=3) == [2]
        assert coordinator.status()["spent"] == 19
        monkeypatch.setattr(coordinator_module, "GROUP_SECONDS", 0)
        eventually(lambda: coordinator.status()["spent"] == 21)


def test_the_curriculum_survives_a_restart(halls, tmp_path):
    state = tmp_path / "state.json"
    with coordinate(halls, GROWING, state=state) as coordinator:
        for _ in range(16):
            finish(coordinator.start())
        eventually(lambda: state.exists() and json.loads(state.read_text())["round"] == 3)
    with coordinate(halls, GROWING, state=state) as coordinator:
        assert coordinator.start().labels["horizon"] == 3
    state.write_text("my notes")
    with pytest.raises(InputError, match="holds no state"):
        coordinate(halls, state=state)
    assert state.read_text() == "my notes"


def test_validation_episodes_steer_stages_and_a_stopped_curriculum_goes_on_serving(halls):
    stages = "curriculum.stages=[{name: a, horizon: 3, until: {metric: validation_success, above: 0.5}}, {name: b, rounds: 1, horizon: 5}]"  # noqa: E501
    with coordinate(halls, stages, allow_test=True) as coordinator:

        def roll_out_round(split=None):
            if split:
                finish(coordinator.start(split=split))
            assert coordinator.status()["spent"] == 0
            for _ in range(8):
                finish(coordinator.start())
            return coordinator.status()

        assert roll_out_round("test")["stage"] == "a"
        assert roll_out_round("validation")["stage"] == "b"
        assert "'b' is over" in roll_out_round()["stopped"]
        assert roll_out_round().items() >= {"round": 5, "horizons": {"halls": {"": 5}}}.items()


@pytest.mark.parametrize("action", ["crash", "nan"])
def test_a_fault_is_raised_and_is_no_failure_of_the_agent(halls, action):
    stop = "curriculum.stop={metric: success, below: 1}"
    with coordinate(halls, stop) as coordinator:
        with pytest.raises(EpisodeError, match="has no reward"):
            finish(coordinator.start(), action)
        with pytest.raises(EpisodeError, match="no start"):
            coordinator.start(seed=13)
        with coordinator.start() as abandoned:
            abandoned.respond(WALK)
        for _ in range(5):
            finish(coordinator.start())
        assert coordinator.status().items() >= {"round": 2, "stopped": None}.items()
        coordinator.start().stop("context")  # which is the agent's failure
        for _ in range(7):
            finish(coordinator.start())
        assert "success was 0.875" in coordinator.status()["stopped"]
    assert not OPEN


def test_bad_requests_are_explained_and_the_test_split_is_kept_back(halls):
    [secret, *_] = halls.instances(split="test")
    with coordinate(halls) as coordinator:
        for request, message in [
            ({"split": "test"}, "--allow-test"),
            ({"split": "test", "index": 0}, "--allow-test"),
            ({"instance": secret["instance"]}, "no instance .* in train or validation"),
            ({"split": "valid"}, "did you mean 'validation'"),
            ({"index": 32}, "0 to 31"),
            ({"environment": "hall"}, "did you mean 'halls'"),
            ({"idx": 1}, "did you mean 'index'"),
            ({"horizon": 0}, "horizon: should be greater"),
        ]:
            with pytest.raises(InputError, match=message):
                coordinator.start(**request)
        served = coordinator.start()
        for reason in ("horizon", "abandoned", "a/b"):
            with pytest.raises(InputError):
                served.stop(reason)
        with pytest.raises(InputError, match="half of a character"):
            served.respond("\ud800")
        assert finish(served).turns == LENGTH


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("datasets=[filtered_bc]", "without --record"),
        ("environments.halls.weight=2", "not a key that `serve` can change"),
        ("agent=random", "the clients are the agent"),
        ("curriculum.stop={metric: loss, below: 1}", "'loss' is never measured"),
        ("agent.rules={rewards: [exact]}", "do not fit 'halls'"),
    ],
)
def test_settings_that_cannot_be_served_are_refused(halls, override, message):
    with pytest.raises(InputError, match=message):
        coordinate(halls, override)


JUDGE = {"kind": "judge", "model": {"kind": "openai", "model": "m", "endpoints": ["http://a.test"]}}


@pytest.mark.parametrize(
    "keys",
    [
        {"environments": {"halls": HALLS}},
        {"curriculum": {"tasks": "worldloom.curricula.samplers:Uniform"}},
        {"environments": {"lakes": LAKES | {"horizon": "worldloom.curricula.horizons:Fixed"}}},
        {"agent": {"kind": "random", "rules": {"replies": "world_modelling", "rewards": [JUDGE]}}},
    ],
)
def test_a_stored_run_imports_and_reaches_nothing_without_trust(tmp_path, keys):
    run = make_run(tmp_path, until="generate", **{"environments": {"lakes": LAKES}} | keys)
    with pytest.raises(InputError, match="add --trust"):
        Coordinator(run)


def test_a_recipe_is_served_once_its_scenes_are_made(tmp_path):
    keys = {"environments": {"halls": HALLS | {"weight": 3}, "lakes": LAKES | {"horizon": 2}}}
    keys |= {"agent": {"kind": "client", "rules": {"replies": "free_think"}}}
    recipe = write_recipe(tmp_path, engine="tests.runs:InProcess", **keys)
    with Coordinator(recipe, overrides=["curriculum.episodes=8"]) as coordinator:
        episodes = [coordinator.start() for _ in range(8)]
        assert coordinator.start(environment="lakes").labels["environment"] == "lakes"
    assert Counter(episode.labels["horizon"] for episode in episodes) == {10: 6, 2: 2}
    assert "<think>" in episodes[0].episode.system
    with pytest.raises(InputError, match="scenes were already made"):
        Coordinator(recipe, overrides=["environments.lakes.size=5"])


def test_served_turns_get_credit_from_the_groups_before(tmp_path):
    mazes = {"kind": "maze", "scenes": {"procedural": 1}, "instances_per_scene": 30}
    run = make_run(tmp_path, environments={"mazes": mazes}, until="generate")
    task = next(row for row in run.instances() if json.loads(row["spec"])["distance"] == 4)
    with Coordinator(run) as coordinator:

        def play(*moves):
            served = coordinator.start(instance=task["instance"], horizon=len(moves))
            for move in moves:
                action = served.episode.environment.expert_actions()[0] if move == "on" else move
                served.respond(served.episode.reply_for([action]))
            return served

        solved = play("on", "on", "on", "on")
        back = {"Left": "Right", "Right": "Left", "Up": "Down", "Down": "Up"}
        failed = [play("on", "on"), play("on", back[solved.episode.turns[0].actions[0]])]
        assert coordinator.advantages(failed) == [[0, 0], [0, 0]]
        by_dynamics = coordinator.advantages(failed, "dynamics")
        coordinator.advantages([solved])
        (first, nearer), (same, away) = coordinator.advantages(failed)
        assert away < 0 < first == nearer == same
        assert coordinator.advantages(failed) == by_dynamics
        with pytest.raises(InputError, match="there is no credit 'graf'"):
            coordinator.advantages(failed, "graf")
