"""The exam in whole runs."""

import json
import re
import shutil
import threading

import pytest

from tests.models.simulated import Simulated
from tests.models.weights import tiny_vision_model
from tests.pipeline.verification.test_verify import forge
from tests.runs import make_run, rows
from worldloom import pipeline
from worldloom.generators.robot_code.solutions import perception
from worldloom.generators.robot_code.solutions.programs import program_using

EXAM = {
    "kind": "robot_code",
    "task": "reach",
    "scenes": {"procedural": 1},
    "instances_per_scene": 4,
    "image": {"size": 32},
}


@pytest.mark.slow
def test_the_bundled_recipe_plays_every_combination_of_switches_and_verifies(tmp_path):
    smaller = [
        "environments.exam.scenes.procedural=6",
        "environments.exam.task=insert",
        "environments.exam.image={size: 32}",
        "curriculum.episodes=3",
    ]
    recipe = pipeline.load_recipe("robot-exam", output=tmp_path, overrides=smaller, workers=1)
    run = pipeline.run(recipe)
    assert all(episode["success"] for episode in rows(run, "episodes")) and rows(run, "samples")
    cells = {}
    for episode in rows(run, "evaluation_episodes"):
        if switches := json.loads(episode["condition"]).get("switches"):
            cells.setdefault(str(switches), set()).add((episode["instance"], episode["seed"]))
    assert len(cells) == 8 and len({frozenset(cell) for cell in cells.values()}) == 1
    effects = {
        tuple(json.loads(metric["condition"])["of"]): metric["value"]
        for metric in rows(run, "metrics")
        if metric["name"] == "effect"
    }
    assert (effects["state",], effects["resets",], effects["snapshots",]) == (1, 0, 0)
    findings = pipeline.verify(run.url, workers=1)
    assert findings.problems == [] and not findings.reasons


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    keys = {"agent": "expert", "datasets": ["filtered_bc"], "curriculum": {"episodes": 1}}
    return make_run(tmp_path_factory.mktemp("exam"), environments={"exam": EXAM}, **keys)


@pytest.fixture
def stored(original, tmp_path):
    return shutil.copytree(original.url, tmp_path / "run")


def test_verifys_stored_code_only_with_trust(stored, tmp_path, monkeypatch):
    started = tmp_path / "started"
    (spy := tmp_path / "bwrap").write_text(
        f'#!/bin/sh\n: > {started}\nexec {shutil.which("bwrap")} "$@"\n'
    )
    spy.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    for trust in (False, True):
        findings = pipeline.verify(stored, trust=trust, workers=1)
        assert findings.ok and findings.rows["episodes", "replayed"] == 1
        assert started.exists() == trust


def test_verify_finds_a_success_that_the_recorded_calls_do_not_earn(stored):
    def drop_the_last_move(steps):
        record = json.loads(steps[0]["records"][0])
        del record["calls"][-2]
        steps[0]["records"] = [json.dumps(record)]

    forge(stored, "steps", drop_the_last_move, "exam")
    assert "wrong reward" in pipeline.verify(stored, workers=1).problems[0]


def test_only_trust_finds_a_program_that_did_not_make_the_recorded_calls(stored):
    def swap_the_program(steps):
        steps[0] |= {"reply": "<action>robot.finish()</action>", "actions": ["robot.finish()"]}

    forge(stored, "steps", swap_the_program, "exam")
    for trust in (False, True):
        findings = pipeline.verify(stored, trust=trust, workers=1)
        assert findings.rows["episodes", "failed"] == trust


def test_a_served_model_acts_on_what_its_programs_print_in_several_episodes_at_once(tmp_path):
    together = threading.Barrier(4, timeout=300)

    def reply(body):
        *_, last = body["messages"]
        assert sum("image_url" in part for part in last["content"]) == 2
        if len(body["messages"]) == 2:
            together.wait()
            code = program_using([perception.look], "print('ball', *look(robot, 'marker'))")
        else:
            x, y, top = re.search(r"ball (\S+) (\S+) (\S+)", str(last["content"])).groups()
            code = f"robot.move({x}, {y}, {top} - 0.015)\nrobot.finish()"
        return f"<action>\n```python\n{code}\n```\n</action>"

    with Simulated(reply) as server:
        agent = {"kind": "openai", "model": "m", "endpoints": [server.url], "concurrency": 4}
        curriculum = {"episodes": 4, "horizon": 3}
        run = make_run(tmp_path, environments={"exam": EXAM}, agent=agent, curriculum=curriculum)
    assert [(e["success"], e["turns"]) for e in rows(run, "episodes")] == [(True, 2)] * 4
    assert len(rows(run, "sequences")) == 8
    assert pipeline.verify(run.url, workers=1).problems == []


def test_a_vision_model_in_the_worker_sees_both_cameras(tmp_path):
    weights = tiny_vision_model(tmp_path / "model")
    agent = {"kind": "transformers", "model": str(weights), "max_tokens": 4}
    curriculum = {"episodes": 1, "horizon": 2}
    run = make_run(tmp_path, environments={"exam": EXAM}, agent=agent, curriculum=curriculum)
    [episode], sequences = rows(run, "episodes"), rows(run, "sequences")
    assert (episode["stop_reason"], episode["reward"]) == ("horizon", 0)
    assert len(sequences) == 2 and len(set(sequences[0]["frames"])) == 2
