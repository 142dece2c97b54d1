import json
from collections import Counter, defaultdict

import pytest

import worldloom
from tests.runs import LAKES, ROOMS, cli, make_run, rows, write_recipe
from worldloom import InputError
from worldloom.generators.grids import up_to_symmetry

BOTH = {
    "environments": {"rooms": ROOMS, "lakes": LAKES | {"weight": 3}},
    "curriculum": {
        "rounds": 2,
        "episodes": 32,
        "group": 2,
        "horizon": {"kind": "multiplicative", "min": 4, "max": 9},
        "turns_per_task": 30,
    },
    "datasets": [{"kind": "path_to_view", "samples": 12}, {"kind": "view_planning", "samples": 4}],
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return make_run(tmp_path_factory.mktemp("rounds"), **BOTH)


def test_budgets_count_train_rows_and_follow_the_weights(run):
    episodes = Counter((e["round"], e["split"], e["environment"]) for e in rows(run, "episodes"))
    for round in (1, 2):
        assert (episodes[round, "train", "rooms"], episodes[round, "train", "lakes"]) == (8, 24)
        assert episodes[round, "validation", "lakes"] == episodes[round, "test", "lakes"] == 4
    samples = Counter(
        (s["round"], s["dataset"]) for s in rows(run, "samples") if s["split"] == "train"
    )
    assert samples == {
        (r, d): n for r in (1, 2) for d, n in (("path_to_view", 12), ("view_planning", 4))
    }


def test_groups_share_an_instance_and_episodes_keep_to_their_horizon(run):
    groups = defaultdict(list)
    for episode in rows(run, "episodes"):
        assert 1 <= episode["turns"] <= episode["horizon"] == 4 * episode["round"]
        if episode["split"] == "train":
            groups[episode["group"]].append(episode)
    for first, second in groups.values():
        assert first["instance"] == second["instance"] and first["seed"] != second["seed"]


@pytest.mark.slow
def test_the_digest_is_the_same_for_any_workers_and_hash_seed(run, tmp_path):
    recipe = write_recipe(tmp_path, **BOTH)
    for workers in (1, 2):
        output = tmp_path / str(workers)
        done = cli(
            "run", recipe, "--output", output, "--workers", workers, PYTHONHASHSEED=str(workers)
        )
        assert done.returncode == 0, done.stderr
        assert worldloom.open(output).digest == run.digest
    assert make_run(tmp_path, "other", **BOTH, seed=1).digest != run.digest


def test_stopping_after_every_stage_and_extending_changes_nothing(run, tmp_path):
    short = BOTH | {"curriculum": BOTH["curriculum"] | {"rounds": 1}}
    for stage in ("generate", "explore", "graph"):
        part = make_run(tmp_path, until=stage, **short)
        assert part.log.manifests[-1].stage == stage and not part.status()["complete"]
    assert make_run(tmp_path, **short).status()["complete"]
    assert make_run(tmp_path, **BOTH).digest == run.digest


def test_a_budget_in_steps_is_spent_exactly(tmp_path):
    curriculum = {"steps": 777, "horizon": 6, "group": 2}
    run = make_run(tmp_path, environments={"lakes": LAKES}, curriculum=curriculum)
    train = [episode for episode in rows(run, "episodes") if episode["split"] == "train"]
    assert sum(episode["turns"] for episode in train) == 777
    assert {episode["stop_reason"] for episode in train} == {"ended", "horizon", "budget"}


def test_an_environment_may_have_its_own_seed_agent_and_horizon(tmp_path):
    own = LAKES | {"seed": 5, "agent": "expert", "horizon": 3}
    runs = [
        make_run(tmp_path, str(seed), seed=seed, environments={"own": own, "plain": LAKES})
        for seed in (1, 2)
    ]
    scenes = [{scene["scene"] for scene in rows(run, "scenes")} for run in runs]
    assert sum(name.startswith("own/") for name in scenes[0] & scenes[1]) == 10
    assert scenes[0] != scenes[1]
    played = {
        (e["environment"], e["policy"], e["horizon"])
        for e in rows(runs[0], "episodes")
        if e["split"] == "train"
    }
    assert played == {("own", "expert", 3), ("plain", "frontier", 10)}


def test_no_terrain_is_in_two_splits_across_seeds_and_exhaustion_is_reported(tmp_path):
    splits = defaultdict(set)
    for seed in (1, 2):
        lakes = LAKES | {"size": 2, "ice": 0.6, "scenes": {"procedural": 5000}}
        keys = {"environments": {"lakes": lakes}, "splits": {"train": 0.5, "test": 0.5}}
        run = make_run(tmp_path, str(seed), until="generate", seed=seed, **keys)
        scenes = rows(run, "scenes")
        # Four places for the goal, and six of the eight ways to fill the rest leave a way to it.
        assert len(scenes) == len({scene["spec"] for scene in scenes}) == 24
        assert run.status()["shortfalls"]["scenes"] == {"lakes": 5000 - 24}
        for scene in scenes:
            splits[up_to_symmetry(json.loads(scene["spec"])["terrain"])].add(scene["split"])
    assert all(len(found) == 1 for found in splits.values())


@pytest.mark.parametrize(("count", "expected"), [(1, [1, 0, 0]), (20, [16, 2, 2])])
def test_each_split_gets_its_share_and_a_lone_scene_is_train(tmp_path, count, expected):
    lakes = LAKES | {"scenes": {"procedural": count}}
    run = make_run(tmp_path, until="generate", environments={"lakes": lakes})
    found = Counter(scene["split"] for scene in rows(run, "scenes"))
    assert [found[split] for split in ("train", "validation", "test")] == expected


def test_a_stored_instance_can_be_played_in_a_users_own_loop(run):
    instance = next(row for row in rows(run, "instances") if row["environment"] == "rooms")
    episode = run.environment(instance["instance"], horizon=20)
    assert episode.messages()[-1].content.endswith("Turn 1 of 20.")
    episode.respond(f"<action>answer({str(json.loads(instance['spec'])['target'])[1:-1]})</action>")
    assert episode.success
    with pytest.raises(InputError, match="did you mean 'edges'"):
        run.table("edge")
