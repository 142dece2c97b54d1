"""Curricula in runs: what they decide, that it is stored, and that it survives a stop."""

import json
from collections import Counter

import pytest

from tests.curricula.halls import HALLS, WALKER
from tests.runs import LAKES, make_run, rows, write_recipe
from worldloom import Curriculum, InputError
from worldloom.cli.summaries import show_status
from worldloom.pipeline import load_recipe, verify
from worldloom.pipeline.preflight.plan import checked_plan
from worldloom.storage.files import Store
from worldloom.storage.records import Checkpoint, Manifest

ADAPTIVE = {"kind": "adaptive", "min": 3, "max": 20, "probe": 0.25, "step": 4}
STAGES = [
    {"name": "near", "difficulty": "near", "until": {"metric": "success/halls", "above": 0.5}},
    {"name": "random", "rounds": 1, "agent": "random", "horizon": 2, "datasets": []},
    {
        "name": "all",
        "tasks": {"kind": "learnability", "uniform": 0.8},
        "stop": {"metric": "success", "above": 0.2, "times": 3},
    },
]
CURRICULUM = {"rounds": 9, "episodes": 160, "group": 2, "horizon": ADAPTIVE, "stages": STAGES}
HALLWAYS = {"environments": {"halls": HALLS}, "agent": WALKER, "splits": {"train": 1.0}}
ADAPTING = HALLWAYS | {"curriculum": CURRICULUM | {"filter": "top_p"}, "datasets": ["rl_groups"]}


def with_curriculum(recipe, **keys):
    return recipe | {"curriculum": recipe["curriculum"] | keys}


def decisions(run):
    return [made for round in run.status()["rounds"] for made in round["decisions"]]


def tasks_of(run):
    aways = {row["instance"]: json.loads(row["spec"])["away"] for row in rows(run, "instances")}
    return {id: "far" if away > 2 else "near" for id, away in aways.items()}


@pytest.fixture(scope="module")
def adapted(tmp_path_factory):
    return make_run(tmp_path_factory.mktemp("adapted"), **ADAPTING)


def test_each_round_plays_what_its_stage_and_horizons_say(adapted):
    status, tasks = adapted.status(), tasks_of(adapted)
    played = {}
    for row in rows(adapted, "episodes"):
        key = row["round"], row["policy"].rpartition(":")[2]
        played.setdefault(key, set()).add((tasks[row["instance"]], row["horizon"]))
    probes = {("near", 20), ("far", 20)}
    assert played == {
        (1, "Walker"): {("near", 3), ("near", 20)},
        (2, "random"): {("near", 2), ("far", 2)},
        (3, "Walker"): {("near", 3), ("far", 3), *probes},
        (4, "Walker"): {("near", 3), ("far", 7), *probes},
        (5, "Walker"): {("near", 3), ("far", 11), *probes},
    }
    assert [round["stage"] for round in status["rounds"]] == ["near", "random", *["all"] * 3]
    assert status["rounds"][-1]["difficulties"] == {"halls": {"near": 3, "far": 11}}
    assert status["complete"] and status["stopped"].endswith("all above 0.2")
    assert {row["round"] for row in rows(adapted, "trajectories")} == {1, 3, 4, 5}
    assert verify(adapted.url, trust=True, workers=1).ok


def test_decisions_are_in_the_table_and_in_status(adapted, capsys):
    stored = [row | {"evidence": dict(row["evidence"])} for row in rows(adapted, "decisions")]
    assert stored == decisions(adapted)
    assert {made["kind"] for made in stored} == {"stage", "horizon", "tasks", "filter", "stop"}
    show_status(adapted.status())
    shown = " ".join(capsys.readouterr().out.split())
    assert "4 horizon halls far grow to 7 turns the probe won: at 20 turns" in shown
    assert "near 3, far 11" in shown and "The curriculum ended early: success was" in shown


def test_filtered_groups_leave_the_dataset_and_still_feed_the_graph(adapted):
    rewards = {}
    for row in rows(adapted, "episodes"):
        if row["round"] == 5:
            rewards.setdefault(row["group"], set()).add(row["reward"])
    mixed = {group for group, found in rewards.items() if len(found) > 1}
    kept = {row["group"] for row in rows(adapted, "trajectories") if row["round"] == 5}
    assert kept < mixed and len(kept) == -(-len(mixed) * 9 // 10)
    assert adapted.status()["rounds"][-1]["metrics"]["kept_groups"] == len(kept)
    assert sum(edge["count"] for edge in rows(adapted, "edges")) == len(rows(adapted, "steps"))


def test_an_outside_trainer_with_the_same_outcomes_decides_the_same(adapted):
    tasks = [
        {"id": id, "difficulty": grade, "environment": "halls"}
        for id, grade in tasks_of(adapted).items()
    ]
    curriculum, episodes = Curriculum(CURRICULUM, tasks), rows(adapted, "episodes")
    made = list(curriculum.decisions)
    while not curriculum.stopped:
        played = [row for row in episodes if row["round"] == curriculum.round]
        made += curriculum.update([row | {"id": row["instance"]} for row in played])
    expected = [found for found in decisions(adapted) if found["kind"] not in ("tasks", "filter")]
    assert sorted(made, key=repr) == sorted(expected, key=repr)


@pytest.mark.parametrize("way", ["stopped in each round", "extended by one round at a time"])
@pytest.mark.slow
def test_a_broken_run_decides_as_an_unbroken_one(adapted, tmp_path, way):
    for round in range(1, 6):
        if way.startswith("stopped"):
            make_run(tmp_path, until="explore", **ADAPTING)
            make_run(tmp_path, until="distill", **ADAPTING)
        else:
            make_run(tmp_path, **with_curriculum(ADAPTING, rounds=round))
    run = make_run(tmp_path, **ADAPTING)
    assert decisions(run) == decisions(adapted)
    assert (run.status()["digest"], run.status()["complete"]) == (adapted.status()["digest"], True)


def test_a_round_reads_no_episodes_or_instances_of_earlier_rounds(tmp_path, monkeypatch):
    recipe = HALLWAYS | {"curriculum": {"rounds": 2, "episodes": 20, "tasks": "prioritised"}}
    old = make_run(tmp_path, **recipe).log
    for shard in old.shards("episodes") + old.shards("steps"):
        Store(old.url).delete(shard.path)
    monkeypatch.delattr("worldloom.pipeline.stages.explore.task_index.TaskIndex._read")
    monkeypatch.setattr("worldloom.pipeline.driver.write_contact_sheet", lambda log: None)
    run = make_run(tmp_path, **with_curriculum(recipe, rounds=3))
    assert decisions(run)[-1]["evidence"]["played"] > 20


def test_a_stopped_run_goes_on_once_its_condition_is_changed(tmp_path):
    stop = {"metric": "success", "above": 0.1}
    recipe = HALLWAYS | {"curriculum": {"rounds": 3, "episodes": 20, "stop": stop}}
    assert len(make_run(tmp_path, **recipe).status()["rounds"]) == 1
    assert make_run(tmp_path, **recipe).log.manifests[-1].stage == "stop"
    with pytest.raises(InputError, match="change what stopped the curriculum too"):
        make_run(tmp_path, **with_curriculum(recipe, episodes=40))
    status = make_run(tmp_path, **with_curriculum(recipe, stop=stop | {"times": 2})).status()
    assert (len(status["rounds"]), status["complete"]) == (2, True)
    status = make_run(tmp_path, **with_curriculum(recipe, stop=[])).status()
    assert (len(status["rounds"]), status["complete"], status["stopped"]) == (3, True, None)


def test_stages_weigh_environments_and_new_scenes_join_the_index(tmp_path):
    first = [{"name": "a", "rounds": 1, "weights": {"halls": 1}}]
    recipe = HALLWAYS | {
        "environments": {"halls": HALLS, "more": HALLS},
        "curriculum": {"episodes": 40, "tasks": "progress", "stages": first},
    }
    make_run(tmp_path, **recipe)
    recipe["environments"]["halls"] = HALLS | {"scenes": {"procedural": 3}}
    second = {"name": "b", "rounds": 1, "weights": {"halls": 1, "more": 3}}
    run = make_run(tmp_path, **with_curriculum(recipe, stages=[*first, second]))
    played = Counter((row["round"], row["environment"]) for row in rows(run, "episodes"))
    assert played == {(1, "halls"): 40, (2, "halls"): 10, (2, "more"): 30}
    assert decisions(run)[-2]["reason"].startswith("40 of 60 tasks have been played")


def test_an_environment_that_a_stage_leaves_out_gives_no_samples_and_is_not_short(tmp_path):
    stages = [{"name": "both", "rounds": 1}, {"name": "one", "rounds": 1, "weights": {"kept": 1}}]
    datasets = [
        {"kind": "path_to_view", "per_scene": 1},
        {"kind": "path_to_view", "name": "few", "samples": 1, "environments": ["dropped"]},
    ]
    run = make_run(
        tmp_path,
        environments={"kept": LAKES, "dropped": LAKES},
        splits={"train": 1.0},
        curriculum={"episodes": 60, "stages": stages},
        datasets=datasets,
    )
    made = {(row["round"], row["environment"]) for row in rows(run, "samples")}
    assert made == {(1, "kept"), (1, "dropped"), (2, "kept")}
    assert "few" not in run.status()["shortfalls"].get("samples", {})


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        ([STAGES[0] | {"horizon": 5}, *STAGES[1:]], "stages.0.horizon: the stage 'near' is over"),
        ([*STAGES[:2], STAGES[2] | {"name": "other"}], "is in the stage 'all'; keep its name"),
        (STAGES[:2], "is in the stage 'all'; keep its name"),
    ],
)
def test_stages_that_were_played_cannot_be_rewritten(adapted, tmp_path, stages, message):
    recipe = write_recipe(tmp_path, **with_curriculum(ADAPTING, stages=stages), output=adapted.url)
    with pytest.raises(InputError, match=message):
        checked_plan(load_recipe(recipe))


def staged(**keys):
    return {"curriculum": {"rounds": 2, "stages": [{"name": "a", **keys}]}}


def stopping(metric):
    return {"curriculum": {"stop": {"metric": metric, "above": 1}}}


COMMAND = {"kind": "command", "run": "train {output}"}
FILTERED = {"datasets": ["rl_groups"]}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (stopping("sucess"), r"yaml:\d+: curriculum.stop: .*did you mean 'success'"),
        (stopping("success/lake"), "did you mean 'success/lakes'"),
        (stopping("validation_success"), "only if the recipe has `evaluate`"),
        (stopping("validation_success") | {"train": COMMAND}, "only if the recipe has `evaluate`"),
        (stopping("coverge") | {"train": COMMAND}, "did you mean 'coverage'"),
        (stopping("validation_success/lakes/hard") | {"evaluate": {}}, "lakes/hard' is never"),
        (stopping("mutual_information"), "only if the recipe has `diagnostics`"),
        (stopping("test_success") | {"evaluate": {}}, "test split may not steer"),
        (staged(weights={"lake": 1}), "stages.0.weights.lake: .*did you mean 'lakes'"),
        (staged(weights={"lakes": 0}), "leave no environment"),
        (staged(difficulty="hard"), "no environment has the difficulty 'hard'"),
        (staged(datasets="nothing"), "`datasets` has no 'nothing'"),
        (staged(datasets=[]) | FILTERED, "no stage makes the dataset 'rl_groups'"),
        (staged(agent="exprt"), "stages.0.agent.kind: .*did you mean 'expert'"),
        (
            staged(agent="expert") | {"environments": {"h": HALLS}},
            "stages.0.agent: 'expert' cannot",
        ),
        (staged(horizon=3) | {"environments": {"a": LAKES | {"horizon": 4}}}, "would do nothing"),
        ({"curriculum": {"stages": [{"name": "a"}]}}, "give curriculum.rounds"),
        ({"curriculum": {"filter": "top_p", "group": 2}}, "no dataset takes groups"),
        ({"curriculum": {"filter": "top_p"}} | FILTERED, "raise curriculum.group"),
        (
            {"curriculum": {"filter": {"kind": "min_p", "components": ["tsk"]}}} | FILTERED,
            "no reward is called 'tsk'",
        ),
        ({"datasets": [{"kind": "path_to_view", "every": 2}]}, "0.every: round 2 never comes"),
        ({"evaluate": {"every": 5}}, "evaluate.every: round 5 never comes"),
    ],
)
def test_a_curriculum_that_cannot_work_is_refused_before_any_work(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        make_run(tmp_path, **{"environments": {"lakes": LAKES}} | keys)
    assert not (tmp_path / "recipe").exists()


def test_validation_gates_a_stage_only_in_the_rounds_that_measure_it(tmp_path):
    until = {"metric": "validation_success/halls/near", "above": 0.3}
    stages = [{"name": "a", "until": until}, {"name": "b", "rounds": 1}]
    recipe = HALLWAYS | {
        "splits": {"train": 0.5, "validation": 0.5},
        "curriculum": {"rounds": 9, "episodes": 4, "stages": stages},
        "evaluate": {"every": 2},
    }
    status = make_run(tmp_path, **recipe).status()
    assert [round["stage"] for round in status["rounds"]] == ["a", "a", "b"]
    assert status["complete"]

    with pytest.raises(InputError, match=r"every round is past evaluate.*`worldloom evaluate`"):
        make_run(tmp_path, **recipe | {"evaluate": {"every": 2, "horizon": 5}})


def test_a_section_may_be_added_to_the_last_round_or_dropped_from_those_to_come(tmp_path):
    recipe = HALLWAYS | {"splits": {"train": 0.5, "validation": 0.5}, "curriculum": {"episodes": 4}}
    make_run(tmp_path, **recipe)
    make_run(tmp_path, **recipe, evaluate={})
    run = make_run(tmp_path, **with_curriculum(recipe, rounds=2))
    assert [round["kept"][-1] for round in run.status()["rounds"]] == ["evaluate", "distill"]


def test_a_run_from_another_that_has_played_keeps_its_agent(adapted, tmp_path):
    recipe = {"from": [adapted.url], "environments": {"halls": HALLS}, "splits": {"train": 1.0}}
    run = make_run(tmp_path, **recipe, agent="random", curriculum={"episodes": 4})
    assert not rows(run, "decisions")
    with pytest.raises(InputError, match=r"keeps an agent; restore it or, .*`from: \["):
        make_run(tmp_path, **recipe, curriculum={"episodes": 4, "rounds": 2})


def test_checkpoints_hold_an_agent_to_its_model(tmp_path):
    def plan(**keys):
        agent = {"kind": "openai", "endpoints": ["http://127.0.0.1:9/v1"], **keys}
        recipe = HALLWAYS | {"agent": agent, "curriculum": {"rounds": 2}}
        return checked_plan(load_recipe(write_recipe(tmp_path, **recipe)))

    first = plan(model="small")
    first.log.commit(Manifest(stage="recipe", recipe=first.loaded.stored))
    assert plan(model="large").changed == [("agent", "model")]
    weights = Checkpoint(round=1, trainer="command", version="round-1-ab", files={}, bytes=0)
    first.log.commit(Manifest(stage="train", round=1, checkpoint=weights))
    warmer = plan(model="small", temperature=1.5)
    explorers = [warmer.agents.explorer("halls", "train", round) for round in (1, 2)]
    assert [agent.checkpoint is None for agent in explorers] == [True, False]
    with pytest.raises(InputError, match="checkpoints were trained from small"):
        plan(model="large")


def test_a_note_does_not_make_a_round_with_no_graph_yet_pass_for_whole(tmp_path):
    recipe = HALLWAYS | {"curriculum": {"rounds": 2, "episodes": 4}}
    make_run(tmp_path, "source", until="distill", **recipe)
    source = make_run(tmp_path, "source", until="explore", **recipe)
    source.log.commit(Manifest(stage="note"))
    heir = make_run(tmp_path, environments={"halls": HALLS}, **{"from": [source.url]})
    assert {row["round"] for row in rows(heir, "episodes")} == {1}
