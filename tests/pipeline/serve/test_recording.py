"""A trainer's episodes become a run like any other."""

import json
import random

import pytest

import worldloom
from tests.pipeline.serve.parts import IN_PROCESS, WALK, eventually, finish
from tests.runs import make_run, rows
from worldloom import InputError, WorldloomError, pipeline
from worldloom.models import Completion
from worldloom.pipeline import Coordinator, EpisodeError, Stage
from worldloom.pipeline.commands.clean import clean
from worldloom.report import write_report

GROWING = "curriculum.horizon={kind: additive, min: 3, max: 9}"


def record(run, output, *overrides, **options):
    return Coordinator(
        run, record=output, overrides=[IN_PROCESS, *overrides], trust=True, **options
    )


def verified(run):
    return pipeline.verify(run, trust=True, engine="tests.runs:InProcess")


def solve(served, rng):
    episode = served.episode
    while not served.is_over:
        plan = episode.environment.expert_actions()[:3] if rng.random() < 0.7 else []
        reply = episode.reply_for(plan or episode.environment.random_actions(rng, 1))
        served.respond(Completion(f"Hm. {reply}", [7, 8], [-0.5, -0.25], [1, 2]))
    return served


@pytest.fixture(scope="module")
def recorded(boxes, tmp_path_factory):
    """The run, and the episodes that were rolled out."""
    output, rng = tmp_path_factory.mktemp("recorded") / "run", random.Random(0)
    with record(boxes, output, allow_test=True) as coordinator:
        splits = ["validation", "test", *["train"] * 20]
        episodes = [coordinator.start(split=split, policy="step-3") for split in splits]
        for served in episodes[:2] + rng.sample(episodes[2:], 20):
            solve(served, rng)
    return worldloom.open(output), episodes


def test_it_holds_the_clients_episodes_and_no_others_and_verifies(recorded):
    run, episodes = recorded
    stored = {row["episode"]: row for row in rows(run, "episodes")}
    assert len(stored) == len(episodes)
    for served in episodes:
        assert stored[served.labels["episode"]].items() >= served.labels.items()
        assert stored[served.labels["episode"]]["reward"] == served.episode.reward
    assert [round["metrics"]["episodes"] for round in run.status()["rounds"]] == [8, 8, 4]
    assert "validation_success" in run.status()["rounds"][0]["metrics"]
    findings = verified(run)
    assert findings.verified, findings.problems


def test_they_become_graphs_datasets_and_a_report(recorded):
    run, _ = recorded
    assert rows(run, "edges")
    assert {row["dataset"] for row in rows(run, "samples")} == {
        "filtered_bc",
        "transition_prediction",
    }
    groups = {}
    for row in rows(run, "trajectories"):
        groups.setdefault((row["round"], row["group"]), []).append(row["advantage"])
        assert row["tokens"][:4] == [1, 2, 7, 8]
    assert [len(group) for group in groups.values()] == [2] * 10
    assert all(abs(sum(group)) < 1e-6 for group in groups.values())
    assert any(group[0] for group in groups.values())
    assert write_report(run)


def test_no_held_out_episode_reaches_training(recorded):
    run, episodes = recorded
    held_out = {served.labels["scene"] for served in episodes[:2]}
    assert {row["split"] for row in rows(run, "episodes")} == {"train", "validation", "test"}
    for table in ("samples", "trajectories"):
        scenes = {row["scene"] for row in rows(run, table) if row["split"] == "train"}
        assert scenes and not scenes & held_out


def test_it_joins_the_run_that_was_served(recorded, boxes, tmp_path):
    run, _ = recorded
    both = make_run(tmp_path, **{"from": [boxes.url, run.url]})
    assert len(rows(both, "episodes")) == len(rows(boxes, "episodes")) + len(rows(run, "episodes"))


def test_faults_and_abandoned_episodes_are_stored_with_no_reward(halls, tmp_path):
    with record(halls, tmp_path / "run") as coordinator:
        crashing, stopped, left = (coordinator.start() for _ in range(3))
        for served in (crashing, stopped, left):
            served.respond(WALK)
        with pytest.raises(EpisodeError):
            finish(crashing, "crash")
        with pytest.raises(EpisodeError):
            coordinator.start(seed=13)
        stopped.stop("context")
        coordinator.start().close()  # with no turn, there is nothing to keep
    run = worldloom.open(tmp_path / "run")
    ends = sorted(
        (row["stop_reason"], row["turns"], row["reward"]) for row in rows(run, "episodes")
    )
    assert ends == [
        ("abandoned", 1, None),
        ("context", 1, 0),
        ("fault", 0, None),
        ("fault", 1, None),
    ]
    assert any("the simulator died" in row["traceback"] for row in rows(run, "faults"))
    assert not verified(run).problems


@pytest.mark.parametrize("keeps_state", [True, False])
def test_a_restart_goes_on_with_the_curriculum_and_the_rounds(halls, tmp_path, keeps_state):
    for count in (16, 3):
        with record(halls, tmp_path / "run", GROWING, "datasets=[filtered_bc]") as coordinator:
            for _ in range(count):
                finish(coordinator.start())
        clean(str(tmp_path / "run"))
        if not keeps_state:
            (tmp_path / "run/curriculum.json").unlink()
    run = worldloom.open(tmp_path / "run")
    assert [round["horizons"]["halls"] for round in run.status()["rounds"]] == [3, 4, 5]
    assert len({row["episode"] for row in rows(run, "episodes")}) == 19
    assert verified(run).verified


class Broken(Stage):
    def process(self, rows):
        raise InputError("the filter is broken")


def test_a_stage_that_fails_loses_no_episode(halls, tmp_path):
    keys = GROWING, "datasets=[filtered_bc]"
    coordinator = record(halls, tmp_path / "run", *keys, f"stages=['{__name__}:Broken']")
    for _ in range(27):
        finish(coordinator.start())
    with pytest.raises(InputError, match="the filter is broken"):
        coordinator.close()
    assert "the filter is broken" in worldloom.open(tmp_path / "run").status()["stop"]["message"]
    with record(halls, tmp_path / "run", *keys) as coordinator:
        assert coordinator.status().items() >= {"round": 4, "spent": 3}.items()
    run = worldloom.open(tmp_path / "run")
    assert [round["metrics"]["episodes"] for round in run.status()["rounds"]] == [8, 8, 8, 3]
    assert json.loads((tmp_path / "run/curriculum.json").read_text())["round"] == 5
    assert verified(run).verified


def test_a_second_server_on_one_output_stops_and_says_so(halls, tmp_path):
    each_alone = "curriculum.turns_per_task=1"
    with record(halls, tmp_path / "run", each_alone) as first:
        second = record(halls, tmp_path / "run", each_alone)
        finish(first.start())
        eventually(lambda: list(tmp_path.glob("run/tasks/*-explore-*/*.json")))
        finish(second.start())
        eventually(lambda: second.error)
        for refused in (second.start, second.close):
            with pytest.raises(WorldloomError, match="another server records"):
                refused()
    assert len(rows(worldloom.open(tmp_path / "run"), "episodes")) == 1


def test_only_a_recording_of_the_same_run_is_written_to(halls, boxes, recorded):
    for output in (halls.url, boxes.url, recorded[0].url):
        before = worldloom.open(output).log.checksum
        with pytest.raises(InputError, match="give another output"):
            record(halls, output)
        assert worldloom.open(output).log.checksum == before
