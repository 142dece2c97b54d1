from collections import defaultdict

import pytest

from tests.runs import rows
from tests.training.small.recipes import GREEDY, LAKES, TILES, by_round, curve, small_run
from worldloom import pipeline

CONTROLS = (
    "{kind: constant, action: turn_right}",
    "{kind: small, temperature: 0, revisits: false, wrong_target: true}",
)


def test_cloning_random_successes_solves_new_lakes_from_their_pictures(tmp_path):
    run = small_run(
        tmp_path,
        environments={"lakes": LAKES | TILES},
        agent="small",
        curriculum={"episodes": 500, "horizon": 5},
        datasets=[{"kind": "filtered_bc", "per": "episode"}],
        train={"kind": "small", "supervised": {"steps": 200, "epochs": 60, "batch_size": 12}},
        evaluate={"horizon": 5, "agent": GREEDY},
    )
    [by_chance], [trained] = by_round(run, "success"), by_round(run, "validation_success")
    assert trained > 2 * by_chance > 0


@pytest.mark.slow
def test_policy_gradients_raise_the_reward_and_each_round_plays_the_last_weights(tmp_path):
    run = small_run(
        tmp_path,
        environments={"lakes": LAKES | {"size": 3}},
        agent="small",
        curriculum={"rounds": 5, "episodes": 192, "group": 8, "horizon": 3},
        datasets=["rl_groups"],
        train={"kind": "small", "policy_gradient": {"batch_size": 16}},
    )
    rewards = by_round(run, "reward")
    assert rewards[-1] > rewards[0] + 0.2
    played = {(episode["round"], episode["policy"]) for episode in rows(run, "episodes")}
    trained = {(round, run.log.checkpoint(before=round).version) for round in range(2, 6)}
    assert played == {(1, "small"), *trained}
    assert pipeline.verify(run.url).problems == []


@pytest.mark.slow
def test_a_world_of_single_pictures_is_learnt_with_no_states(tmp_path):
    run = small_run(
        tmp_path,
        environments={"dots": "tests.training.small.dots:Dots"},
        agent="small",
        curriculum={"rounds": 2, "episodes": 160, "group": 2, "horizon": 1},
        datasets=["rl_groups", "filtered_bc"],
        train={"kind": "small", "supervised": {"steps": 40}},
    )
    by_chance, trained = by_round(run, "success")
    assert by_chance < 0.65 and trained > 0.9


def test_the_boards_things_and_moves_are_learnt_beside_the_policy(tmp_path):
    run = small_run(
        tmp_path,
        environments={"boxes": {"kind": "sokoban", "scenes": {"procedural": 8}}},
        agent="expert",
        curriculum={"episodes": 40, "horizon": 12},
        datasets=["filtered_bc"],
        train={
            "kind": "small",
            "supervised": {"steps": 80},
            "auxiliary": {"state": 1, "transition": 1},
        },
    )
    for name in ("state_loss", "transition_loss"):
        losses = curve(run, name)
        assert losses[-1] < losses[0] / 8


def test_a_round_with_no_success_leaves_no_checkpoint(tmp_path):
    far = {"kind": "sokoban", "scenes": {"procedural": 2}}
    run = small_run(
        tmp_path,
        environments={"boxes": far},
        agent="small",
        curriculum={"episodes": 4, "horizon": 2},
        datasets=["filtered_bc"],
        train="small",
    )
    assert run.log.manifests[-1].stage == "train" and run.log.checkpoint() is None


@pytest.mark.slow
def test_a_small_closed_loop_beats_its_controls(tmp_path):
    smaller = [
        "environments.rooms.scenes={procedural: 24, rooms: {max: 1}}",
        "environments.rooms.length=short",
        "environments.rooms.instances_per_scene=16",
        "splits={train: 0.7, validation: 0.3, test: 0}",
        "curriculum={episodes: 150, stages: [{name: survey, rounds: 1, agent: frontier}]}",
        "datasets=[{kind: view_planning, samples: 700, length: {min: 2, max: 3}}]",
        "train.supervised={steps: 300, batch_size: 16}",
        "engine=tests.runs:InProcess",
    ]
    run = pipeline.run(pipeline.load_recipe("closed-loop", output=tmp_path, overrides=smaller))
    [success] = by_round(run, "validation_success")
    for control in CONTROLS:
        changed = [*smaller, f"evaluate.agent={control}"]
        scores = pipeline.evaluate(
            pipeline.load_recipe("closed-loop", output=tmp_path, overrides=changed)
        )
        [score] = [s["value"] for s in scores if s["name"] == "success" and not s["environment"]]
        assert success > score + 0.15


@pytest.mark.slow
def test_memory_lets_the_policy_search_a_maze(tmp_path):
    run = small_run(
        tmp_path,
        environments={"mazes": {"kind": "maze", "scenes": {"procedural": 80}}},
        agent="small",
        curriculum={"rounds": 6, "steps": 4000, "horizon": 16},
        datasets=[{"kind": "filtered_bc", "per": "episode"}],
        train={"kind": "small", "supervised": {"steps": 30, "epochs": 1000}},
    )
    first, *_, last = by_round(run, "success")
    assert last > 1.5 * first
    # Without a memory, one sight would always get the same probabilities.
    steps = {(step["episode"], step["turn"]): step for step in rows(run, "steps")}
    seen = defaultdict(set)
    for row in rows(run, "sequences"):
        if row["round"] == 6 and row["turn"] > 1:
            sight = steps[row["episode"], row["turn"] - 1]["observation"]
            seen[sight, *row["tokens"]].add(round(row["logprobs"][0], 1))
    assert max(map(len, seen.values())) > 3
