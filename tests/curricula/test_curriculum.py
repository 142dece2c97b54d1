import json
import random
import subprocess
import sys

import pytest

from tests.needs import ROOT
from worldloom import Curriculum, InputError

ADAPTIVE = {"kind": "adaptive", "min": 4, "max": 40}
TASKS = [{"id": n, "difficulty": "far" if n % 2 else "near"} for n in range(200)]


def needs(turns, chance=0.8):
    """An agent that takes about so many turns, and that when it is lost goes on to the end."""

    def play(task, rng):
        needed = round(turns(task) * rng.uniform(0.6, 1))
        won = rng.random() < chance and needed <= task["horizon"]
        return {"success": won, "turns": needed if won else task["horizon"]}

    return play


def answers_last(task, rng):
    return {"success": rng.random() < 0.4, "turns": task["horizon"]}


def takes_four(task, rng):
    won = rng.random() < 0.5
    return {"success": won, "turns": 4 if won else task["horizon"]}


def gives_up(task, rng):
    return {"success": task["id"] % 10 == 0, "turns": 4 if task["id"] % 10 == 0 else 1}


by_distance = needs(lambda task: 18 if task["difficulty"] == "far" else 2)


def outcomes_of(curriculum, play, count=400, seed=0):
    rng = random.Random(f"{seed} {curriculum.round}")
    return [task | play(task, rng) for task in curriculum.draw(count)]


def after(rounds, settings, play, tasks=TASKS, seed=0):
    curriculum = Curriculum(settings, tasks, seed=seed)
    for _ in range(rounds):
        curriculum.update(outcomes_of(curriculum, play, seed=seed))
    return curriculum


def test_each_difficulty_grows_until_its_tasks_fit_and_then_holds():
    curriculum = after(10, {"horizon": ADAPTIVE}, by_distance)
    assert (curriculum.horizon(0), curriculum.horizon(1), curriculum.horizon()) == (4, 21, 21)
    probes = [task for task in curriculum.draw(400) if task["horizon"] == 40]
    assert sorted(task["difficulty"] for task in probes) == ["far"] * 20 + ["near"] * 20


def test_without_a_probe_it_grows_only_where_successes_crowd_the_cap():
    settings = {"horizon": {**ADAPTIVE, "probe": 0}}
    assert after(1, settings, needs(lambda task: 5)).horizon() == 6
    stuck = after(3, settings, needs(lambda task: 18))
    assert (stuck.horizon(), stuck.decisions[0]["reason"]) == (4, "nothing succeeded")


@pytest.mark.parametrize(
    ("play", "reason"),
    [
        (needs(lambda task: 2, chance=0.3), "only 0 of"),
        (needs(lambda task: 4, chance=1), "episodes ran out of turns"),
        (takes_four, "further turns helped only 0"),
        (needs(lambda task: 100), "nothing succeeded, and the probe did not win"),
        (gives_up, "episodes ran out of turns"),
        (answers_last, "fills any horizon"),
    ],
)
def test_it_holds_when_the_cap_is_not_the_limit(play, reason):
    curriculum = after(4, {"horizon": ADAPTIVE}, play, tasks=range(200))
    assert curriculum.horizon() == 4
    assert reason in curriculum.decisions[0]["reason"]


def test_a_value_holds_for_every_rounds():
    curriculum, seen = Curriculum({"horizon": {**ADAPTIVE, "every": 2, "step": 3}}, range(9)), []
    for _ in range(5):
        seen.append(curriculum.horizon())
        curriculum.update(outcomes_of(curriculum, needs(lambda task: 30)))
    assert seen == [4, 4, 7, 7, 10]


STAGED = {
    "horizon": ADAPTIVE,
    "tasks": "prioritised",
    "filter": {"kind": "top_k", "share": 0.1, "statistic": "mean"},
    "stages": [
        {
            "name": "a",
            "difficulty": "near",
            "until": {"metric": "success", "above": 0.5, "times": 2},
        },
        {
            "name": "b",
            "rounds": 2,
            "tasks": "progress",
            "horizon": {"kind": "list", "turns": [7, 9]},
        },
        {"name": "c", "rounds": 3, "tasks": "learnability"},
    ],
}


def test_stages_advance_on_metrics_and_on_counts_and_the_last_ends_it():
    curriculum, seen = Curriculum(STAGED, TASKS), []
    while not curriculum.stopped:
        outcomes = outcomes_of(curriculum, by_distance)
        grades = "".join(sorted({outcome["difficulty"][0] for outcome in outcomes}))
        seen.append(f"{curriculum.stage} {grades} {curriculum.horizon()}")
        curriculum.update(outcomes)
    assert seen == ["a n 4", "a n 4", "b fn 7", "b fn 9", "c fn 4", "c fn 6", "c fn 9"]
    assert curriculum.stopped == "'c' is over: it has had 3 of 3 rounds"
    with pytest.raises(InputError, match="has ended: 'c' is over"):
        curriculum.update([])


def test_ranks_decide_alike_in_any_order_and_through_a_state_dict():
    unbroken, state, rng = Curriculum(STAGED, TASKS), None, random.Random(0)
    while not unbroken.stopped:
        other = Curriculum(STAGED, rng.sample(TASKS, len(TASKS)))
        if state:
            other.load_state_dict(json.loads(state))
        outcomes = [o | {"reward": rng.random()} for o in outcomes_of(unbroken, by_distance)]
        assert [task["id"] for task in other.draw(400)] == [outcome["id"] for outcome in outcomes]
        other.draw(3)  # what one rank draws beside the others changes no later round
        assert other.filter(outcomes[::-1])[::-1] == unbroken.filter(outcomes)
        assert other.update(rng.sample(outcomes, len(outcomes))) == unbroken.update(outcomes)
        state = json.dumps(other.state_dict())
        assert state == json.dumps(unbroken.state_dict())


def test_a_state_fits_tasks_that_have_changed():
    state = after(2, {"horizon": ADAPTIVE, "tasks": "learnability"}, by_distance).state_dict()
    tasks = [*TASKS[50:], {"id": "new", "difficulty": "other"}]
    curriculum = Curriculum({"horizon": ADAPTIVE, "tasks": "learnability"}, tasks)
    curriculum.load_state_dict(state)
    assert (curriculum.round, curriculum.horizon(51), curriculum.horizon("new")) == (3, 9, 4)
    curriculum.draw(5)
    assert curriculum.decisions[-1]["reason"].startswith("150 of 151 tasks have been played")


def test_conditions_count_measurements_and_may_go_by_a_baseline():
    stop = {"metric": "mutual_information", "below": 0.5, "baseline": 2, "times": 2}
    curriculum = Curriculum({"stop": stop}, ["a"], metrics=["mutual_information"])
    for value in (3, None, 1, 0.9, 1.1, 0.8, None, float("nan")):
        curriculum.update([], value and {"mutual_information": value})
        assert not curriculum.stopped
    curriculum.update([], {"mutual_information": 0.2})
    assert curriculum.stopped == "mutual_information was 0.8, 0.2: all below 1"


def test_weights_choose_environments_and_rounds_end_it():
    tasks = [{"id": f"{name}{n}", "environment": name} for name in "xyz" for n in range(3)]
    stages = [{"name": "only", "weights": {"x": 3, "y": 1}, "agent": "one of the caller's"}]
    curriculum = Curriculum({"rounds": 1, "stages": stages}, tasks)
    assert sorted(task["environment"] for task in curriculum.draw(8)) == [*"xxxxxxyy"]
    assert curriculum.update([])[0]["reason"] == "it has had its 1 rounds"


def test_the_filter_goes_by_the_components_named_and_ignores_faults():
    settings = {"filter": {"kind": "top_p", "components": ["task"], "rescale": "linear"}}
    paid = [("a", 0, 5), ("a", 0, 0), ("b", 1, 0), ("b", 0, 1)]
    outcomes = [{"id": id, "success": t, "rewards": {"task": t, "format": f}} for id, t, f in paid]
    outcomes.append({"id": "b", "success": None})
    assert Curriculum(settings, "ab").filter(outcomes) == [0, 0, 0.5, 0.5, 0]
    assert Curriculum({"filter": "top_p"}, "ab").filter(outcomes) == [1, 1, 0, 0, 0]


@pytest.mark.parametrize(
    ("settings", "tasks", "message"),
    [
        ({"horizn": 3}, "a", "horizn: unknown key; did you mean 'horizon'"),
        ({"horizon": {"kind": "adaptive", "min": 3}}, "a", "horizon.max: is required"),
        ({"stop": {"metric": "sucess", "above": 1}}, "a", "stop: .*did you mean 'success'"),
        ({"stop": {"metric": "test_success", "above": 1}}, "a", "use validation_success"),
        ({"stop": {"metric": "success"}}, "a", "either `above` or `below`"),
        ({"stages": [{"name": "a"}, {"name": "b"}]}, "a", "never give way to 'b'"),
        ({"stages": [{"name": "a", "difficulty": "fr"}]}, TASKS, "did you mean 'far'"),
        ({"filter": {"kind": "top_p", "temperature": 1}}, "a", "temperature: does nothing"),
        ({}, [], "at least one task"),
        ({}, "aa", "two tasks have the id 'a'"),
        ({}, [{"name": "a"}], "a mapping with one as `id`"),
        ({}, [{"id": 1, "difficulty": "far"}, 2], "only some tasks"),
    ],
)
def test_bad_settings_and_tasks_are_refused(settings, tasks, message):
    with pytest.raises(InputError, match=message):
        Curriculum(settings, tasks)


@pytest.mark.parametrize(
    ("outcome", "message"),
    [
        ({"id": 999, "success": True, "turns": 1}, "there is no task '999'"),
        ({"id": 1, "success": True}, "it needs 'turns'"),
        ({"id": 1, "success": 0.5, "turns": 1}, "true or false"),
        ({"id": 1, "success": True, "turns": 9}, "give the `horizon`"),
        ({"id": 1, "success": True, "turns": 1, "reward": float("nan")}, "finite"),
        ({"id": 1, "success": True, "turns": 1, "rewards": [1.0]}, "is invalid"),
    ],
)
def test_a_bad_outcome_is_refused_and_changes_nothing(outcome, message):
    curriculum = Curriculum({"horizon": ADAPTIVE}, TASKS)
    outcomes, before = outcomes_of(curriculum, by_distance), curriculum.state_dict()
    with pytest.raises(InputError, match=message):
        curriculum.update([*outcomes, outcome])
    assert curriculum.state_dict() == before


def test_a_metric_of_none_is_passed_over_and_one_that_is_no_number_is_refused():
    curriculum = Curriculum({"stop": {"metric": "kl", "below": 1}}, "a", metrics="kl")
    curriculum.update([], {"kl": None})
    with pytest.raises(InputError, match="names to numbers"):
        curriculum.update([], {"kl": "low"})
    assert (curriculum.round, curriculum.stopped) == (2, None)
    curriculum.update([], {"kl": 0})
    assert curriculum.stopped


def test_the_oldest_reader_dependencies_alone_make_the_same_decisions():
    if not (ROOT / ".tools/reader/.built").exists():
        pytest.skip("needs: make .tools/reader/.built")
    program = f"""
import sys, worldloom
curriculum = worldloom.Curriculum({STAGED}, {TASKS[:30]})
while not curriculum.stopped:
    outcomes = [t | dict(success=t["id"] % 5 > 0, turns=3) for t in curriculum.draw(90)]
    print([(found["choice"], found["reason"]) for found in curriculum.update(outcomes)])
assert not {{"numba", "scipy", "PIL", "torch"}} & set(sys.modules)
"""
    old, new = (
        subprocess.check_output([python, "-c", program], cwd=ROOT, text=True)
        for python in (ROOT / ".tools/reader/bin/python", sys.executable)
    )
    assert old == new and "'c' is over" in old


def test_environments_keep_their_weights_and_horizons_and_can_be_asked_for():
    tasks = [{"id": n, "environment": "ab"[n % 2]} for n in range(40)]
    environments = {"a": {"kind": "sokoban", "weight": 3, "horizon": 2}, "b": "frozenlake"}
    curriculum = Curriculum({"horizon": 5}, tasks, environments=environments)
    assert curriculum.horizons == {"a": {"": 2}, "b": {"": 5}}
    assert sorted(task["horizon"] for task in curriculum.draw(8)) == [2] * 6 + [5] * 2
    assert {task["environment"] for task in curriculum.draw(8, "b")} == {"b"}
    with pytest.raises(InputError, match="no task is in 'c'"):
        curriculum.draw(1, "c")


def test_episodes_that_began_at_a_shorter_horizon_do_not_make_it_grow_again():
    curriculum = Curriculum({"horizon": {"kind": "adaptive", "min": 4, "max": 9}}, range(80))
    stale = [{"id": n, "success": n < 30, "turns": 3, "horizon": 3} for n in range(80)]
    curriculum.update(stale)
    assert curriculum.horizon() == 4
    curriculum.update([outcome | {"turns": 4, "horizon": 4} for outcome in stale])
    assert curriculum.horizon() == 6
