import json
from collections import defaultdict

import pytest

import worldloom
from tests.models.simulated import Answer, Simulated
from tests.runs import LAKES, cli, make_run, rows, write_recipe
from tests.weights import WEIGHTS
from worldloom import pipeline
from worldloom.cli import measuring
from worldloom.core.errors import InputError, WorldloomError

KINDS = "tests.pipeline.stages.evaluate.kinds"
# Each scene has one instance of each length from 1 to 10, and h turns finish those below h.
ROADS = {"kind": f"{KINDS}:Roads", "scenes": {"procedural": 30}}
WALKING = {"environments": {"roads": ROADS}, "agent": f"{KINDS}:Walker"}


def evaluate(folder, keys, **options):
    recipe = write_recipe(folder, engine="tests.runs:InProcess", **keys)
    return pipeline.evaluate(pipeline.load_recipe(recipe), **options)


def successes(metrics, *parts):
    found = [row for row in metrics if row["name"].startswith("success") and row["environment"]]
    return {tuple(json.loads(r["condition"]).get(p) for p in parts): r["value"] for r in found}


def test_rounds_are_scored_at_one_horizon_whatever_the_schedule(tmp_path):
    curriculum = {"rounds": 2, "episodes": 20, "horizon": {"kind": "list", "turns": [2, 11]}}
    run = make_run(tmp_path, **WALKING, curriculum=curriculum, evaluate={"horizon": 5})
    for round in run.status()["rounds"]:
        assert round["metrics"]["validation_success"] == pytest.approx(0.4)
        assert round["metrics"]["validation_success/roads/near"] == 1
        assert round["metrics"]["validation_success/roads/far"] == 0.25
        assert round["metrics"]["episodes"] == 20
    episodes = rows(run, "evaluation_episodes")
    assert {row["split"] for row in episodes} == {"validation"}
    assert len({row["episode"] for row in episodes}) == 2 * 30
    assert pipeline.verify(run.url, trust=True, workers=1).ok


def test_evaluation_feeds_no_graph_and_no_sample(tmp_path):
    lakes = {"lakes": LAKES | {"observation": "image"}}
    keys = {"environments": lakes, "curriculum": {"rounds": 2, "episodes": 20}}
    keys["datasets"] = [{"kind": "path_to_view", "samples": 10}]
    plain = make_run(tmp_path, "plain", **keys)
    evaluated = make_run(tmp_path, "evaluated", **keys, evaluate={"agent": "expert"})
    assert evaluated.status()["rounds"][-1]["metrics"]["validation_success"] == 1
    for table in ("episodes", "frames", "nodes", "edges", "samples"):
        assert rows(evaluated, table) == rows(plain, table)
    shown = {frame for row in rows(evaluated, "evaluation_steps") for frame in row["frames"]}
    assert shown and shown <= {row["frame"] for row in rows(evaluated, "evaluation_frames")}
    heir = make_run(tmp_path, "heir", **{"from": [evaluated.url]}, datasets=keys["datasets"])
    assert not rows(heir, "evaluation_episodes") and not rows(heir, "metrics")


def test_each_instance_gets_its_rollouts_with_seeds_of_their_own(tmp_path):
    def seeds_by_instance(name, rollouts):
        run = make_run(tmp_path, name, **WALKING, evaluate={"instances": 4, "rollouts": rollouts})
        seeds = defaultdict(set)
        for row in rows(run, "evaluation_episodes"):
            seeds[row["instance"]].add(row["seed"])
        return seeds

    once, thrice = seeds_by_instance("once", 1), seeds_by_instance("thrice", 3)
    assert [len(seeds) for seeds in thrice.values()] == [3] * 4
    assert [len(seeds) for seeds in once.values()] == [1] * 4
    assert all(once[instance] < thrice[instance] for instance in thrice)


def test_success_against_the_horizon(tmp_path):
    section = {"horizon": 5, "horizons": [2, 11]}
    found = successes(evaluate(tmp_path, WALKING | {"evaluate": section}), "horizon", "difficulty")
    assert [found[horizon, None] for horizon in (2, 5, 11)] == pytest.approx([0.1, 0.4, 1])


def test_success_against_the_count_of_answers(tmp_path):
    section = {"horizon": 20, "answers": [2], "agent": {"kind": f"{KINDS}:Walker", "hasty": True}}
    found = successes(evaluate(tmp_path, WALKING | {"evaluate": section}), "answers", "difficulty")
    assert (found[1, None], found[2, None]) == pytest.approx((0.1, 1))


def test_the_effects_of_switches_are_paired(tmp_path):
    lit = {"roads": ROADS | {"kind": f"{KINDS}:LitRoads"}}
    metrics = evaluate(tmp_path, WALKING | {"environments": lit, "evaluate": {"horizon": 5}})
    found = {
        (row["name"], *json.loads(row["condition"])["of"]): row
        for row in metrics
        if row["name"].startswith("effect")
    }
    effects = [found["effect", *of]["value"] for of in (["lamp"], ["map"], ["lamp", "map"])]
    assert effects == pytest.approx([0.1, 0.2, 0])
    # The map helps three lengths in each of three scenes, and harms none.
    assert found["effect_p_value", "map"]["value"] == pytest.approx(2 / 2**9)
    assert pipeline.verify(tmp_path / "recipe", trust=True, workers=1).ok


def test_a_request_leaves_the_run_as_it_would_have_been(tmp_path):
    keys = {"environments": {"lakes": LAKES}, "curriculum": {"rounds": 2, "episodes": 10}}
    unbroken = make_run(tmp_path, "unbroken", **keys)
    make_run(tmp_path, until="explore", **keys)
    metrics = evaluate(tmp_path, keys | {"agent": "expert"}, split="test")
    assert {(row["split"], row["policy"]) for row in metrics} == {("test", "expert")}
    assert not worldloom.open(tmp_path / "recipe").status()["complete"]
    run = make_run(tmp_path, **keys)
    assert rows(run, "steps") == rows(unbroken, "steps")
    assert "validation_success" not in run.status()["rounds"][0]["metrics"]
    evaluate(tmp_path, keys, split="test")
    evaluate(tmp_path, keys, split="test")
    assert worldloom.open(run.url).status()["complete"]
    assert pipeline.verify(run.url, workers=1).ok


def test_a_fault_is_in_no_average_until_there_are_too_many(tmp_path):
    agent = {"kind": f"{KINDS}:Walker", "stumbles_at": 10}
    keys = WALKING | {"evaluate": {"horizon": 10, "agent": agent}}
    with pytest.raises(WorldloomError, match=r"(?s)failure_budget.*stumbled"):
        evaluate(tmp_path, keys | {"failure_budget": 0.05})
    [success] = [r for r in evaluate(tmp_path, keys) if r["name"] == "success" and r["environment"]]
    assert (success["value"], success["count"]) == (1, 27)


@pytest.mark.parametrize(
    ("keys", "options", "message"),
    [
        ({}, {"split": "valid"}, "did you mean 'validation'"),
        ({}, {"round": 3}, "has no round 3"),
        ({}, {"weights": "nowhere"}, "no run at"),
        ({"evaluate": {"environments": ["road"]}}, {}, "did you mean 'roads'"),
        ({"evaluate": {"agent": "expert"}}, {}, "evaluate.agent: 'expert' cannot play"),
        ({"splits": {"train": 1}, "evaluate": {}}, {}, "needs a validation split"),
        ({"splits": {"train": 1}}, {}, "no scene of .* is in the validation split"),
    ],
)
def test_bad_requests_name_their_cause(tmp_path, keys, options, message):
    with pytest.raises(InputError, match=message):
        evaluate(tmp_path, WALKING | keys, **options)


def test_another_world_than_the_runs_is_refused(tmp_path):
    make_run(tmp_path, **WALKING)
    with pytest.raises(InputError, match=r"roads\.lamp"):
        evaluate(tmp_path, WALKING | {"environments": {"roads": ROADS | {"lamp": True}}})


def test_the_command_prints_a_curve_with_intervals(tmp_path):
    recipe = write_recipe(tmp_path, engine="tests.runs:InProcess", **WALKING)
    done = cli("evaluate", recipe, "--split", "test", "--horizon", 5, "--horizons", "2,11")
    assert done.returncode == 0, done.stderr
    lines = [line.split() for line in done.stdout.splitlines() if "horizon" in line]
    assert [line[3] for line in lines[:3]] == ["10.0%", "40.0%", "100.0%"]
    assert lines[2][4:7] == ["88.6%", "to", "100.0%"]


def served(server, **keys):
    agent = {"kind": "openai", "model": "m", "endpoints": [server.url], "concurrency": 1}
    return {"environments": {"roads": ROADS}, "agent": agent | keys}


def test_a_server_is_asked_before_any_work(tmp_path):
    with Simulated() as server, pytest.raises(InputError, match=r"agent: .* serves m, not other"):
        evaluate(tmp_path, served(server, model="other"))
    assert not (tmp_path / "recipe").exists()


def test_models_that_do_not_play_are_neither_asked_nor_started(tmp_path):
    walker = {"evaluate": {"agent": f"{KINDS}:Walker", "horizon": 11}}
    with Simulated(names=["another"]) as server:
        assert successes(evaluate(tmp_path, served(server) | walker), "difficulty")[None,] == 1
    missing = {"endpoints": [], "serve": {"gpus": 0, "command": ["no-such-program"]}}
    assert evaluate(tmp_path, served(server, **missing) | walker)
    with pytest.raises(InputError, match=r"agent\.serve: there is no program"):
        evaluate(tmp_path, served(server, **missing))


def test_another_model_gets_the_checkpoint_only_if_its_round_is_named(tmp_path):
    train = {"kind": "command", "model": "m", "run": WEIGHTS}
    keys = WALKING | {"curriculum": {"episodes": 2}, "train": train}
    version = make_run(tmp_path, **keys).log.checkpoint().version

    def player(model, **options):
        section = {"agent": {"kind": "openai", "model": model, "endpoints": [server.url]}}
        section |= {"horizon": 1, "instances": 1}
        return evaluate(tmp_path, keys | {"evaluate": section}, **options)[0]["policy"]

    with Simulated(names=["m", "other", version]) as server:
        assert [player("m"), player("other"), player("other", round=1)] == [
            version,
            "other",
            version,
        ]


def test_too_few_scenes_to_evaluate_are_refused_before_a_round(tmp_path):
    keys = {"environments": {"lakes": LAKES | {"scenes": {"procedural": 2}}}}
    with pytest.raises(InputError, match=r"evaluate: .* no scene of 'lakes' is in the validation"):
        make_run(tmp_path, **keys, evaluate={})
    assert not rows(worldloom.open(tmp_path / "recipe"), "scenes")
    shares = {"train": 0.5, "validation": 0.5}
    assert make_run(tmp_path, **keys, evaluate={}, splits=shares).status()["complete"]
    grown = make_run(tmp_path, "grown", **keys)
    for later in ({"name": "grown", **keys}, {"name": "heir", "from": [grown.url]}):
        with pytest.raises(InputError, match="nothing to evaluate"):
            make_run(tmp_path, **later, evaluate={}, curriculum={"rounds": 2})
    assert worldloom.open(grown.url).digest == grown.digest and not (tmp_path / "heir").exists()


def test_an_environment_that_is_named_must_have_scenes_in_the_split(tmp_path):
    few = {"roads": ROADS, "lanes": ROADS | {"scenes": {"procedural": 2}}}
    keys = WALKING | {"environments": few}
    assert {row["environment"] for row in evaluate(tmp_path, keys)} == {"roads", None}
    with pytest.raises(InputError, match="no scene of 'lanes'"):
        evaluate(tmp_path, keys | {"evaluate": {"environments": [*few]}})


def test_flags_are_no_part_of_the_run_that_they_start(tmp_path):
    keys = WALKING | {"splits": {"train": 0.9, "test": 0.1}, "curriculum": {"horizon": 3}}
    recipe = write_recipe(tmp_path, engine="tests.runs:InProcess", **keys)
    loaded = pipeline.load_recipe(recipe, overrides=["evaluate.instances=null"])
    for _ in range(2):
        found = successes(pipeline.evaluate(loaded, split="test"), "horizon", "difficulty")
        assert found[3, None] == pytest.approx(0.2)
    assert not make_run(tmp_path, **keys).status()["changes"]


@pytest.mark.parametrize(("turns_per_task", "replayed"), [(4, 26), (10, 30)])
def test_an_interrupted_request_plays_each_instance_once(tmp_path, turns_per_task, replayed):
    """Its finished tasks are kept across another request, unless the work is cut otherwise."""

    def fail_in_the_third_task(body):
        if len(server.chats) == 5:
            server.before = refuse
            raise Answer(503)
        return "<action>answer(here)</action>"

    def refuse(*request):
        raise Answer(503)

    with Simulated(fail_in_the_third_task) as server:
        keys = served(server, patience=0.01) | {"evaluate": {"horizon": 2}}
        with pytest.raises(WorldloomError, match="no replica"):
            evaluate(tmp_path, keys | {"curriculum": {"turns_per_task": 4}})
        evaluate(tmp_path, WALKING, split="test")
        server.before = lambda *request: None
        evaluate(tmp_path, keys | {"curriculum": {"turns_per_task": turns_per_task}})
    played = rows(worldloom.open(tmp_path / "recipe"), "evaluation_episodes")
    played = [row["instance"] for row in played if row["policy"] == "m"]
    assert len(played) == len(set(played)) == 30
    assert len(server.chats) == 5 + replayed


@pytest.mark.parametrize(
    ("flag", "value", "message"),
    [
        ("horizon", 0, "--horizon: evaluate.horizon: should be greater"),
        ("horizons", "2,x", "--horizons: evaluate.horizons.1: should be a valid integer"),
        ("instances", "some", "--instances: evaluate.instances: should be a valid integer"),
        ("agent", "{kind: expert", "--agent: is not valid YAML"),
    ],
)
def test_a_mistake_in_a_flag_is_blamed_on_that_flag(flag, value, message):
    with pytest.raises(InputError, match=f"^{message}"):
        measuring.evaluate("quickstart", **{flag: value})
