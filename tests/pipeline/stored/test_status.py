"""What `run`, `status`, `evaluate` and `verify` say when a run falls short."""

import json
import re
import signal
import subprocess
import time
from contextlib import nullcontext
from typing import ClassVar

import pytest

import worldloom
from tests.runs import InProcess, command, environment, make_run, rows, write_recipe
from worldloom import pipeline
from worldloom.agents import Agent
from worldloom.cli.findings import show_verdict
from worldloom.cli.measurements import show_evaluation
from worldloom.cli.summaries import show_status
from worldloom.core.errors import InputError, WorldloomError
from worldloom.engines.local import Local
from worldloom.pipeline.stored.scenes import _loaded
from worldloom.supervision import Draft, EpisodeDataset

LAKES = {"kind": "frozenlake", "scenes": {"procedural": 4}, "slip": 0}
SMALL = {
    "environments": {"lakes": LAKES},
    "splits": {"train": 0.5, "validation": 0.5},
    "curriculum": {"episodes": 4, "horizon": 4},
}


class Scripted(Agent):
    """Gives its replies in turn, or does what its class is told to."""

    trouble: ClassVar = None
    replies: list[str] = ["<action>Left</action>"]
    sleep: float = 0

    def policy(self, explored):
        def reply(episode, rng):
            if Scripted.trouble:
                raise Scripted.trouble
            time.sleep(self.sleep)
            return self.replies[len(episode.turns) % len(self.replies)]

        return reply


class Custom(EpisodeDataset):
    row: dict = {}

    def choose(self, episodes, rng):
        return {id: {} for id in episodes["episode"].to_pylist()}

    def write(self, played, notes):
        if self.row:
            yield Draft(self.row, [])


def agent(**keys):
    return {"kind": f"{__name__}:Scripted", **keys}


def custom(**row):
    return {"kind": f"{__name__}:Custom", "name": "mine", "row": row}


@pytest.fixture
def shown(capsys):
    def show(run):
        capsys.readouterr()
        show_status(json.loads(json.dumps(worldloom.open(run).status())))
        return capsys.readouterr().out

    return show


@pytest.fixture
def verify(monkeypatch):
    monkeypatch.setattr(Local, "start", lambda *arguments: nullcontext(InProcess()))
    return pipeline.verify


@pytest.mark.parametrize(
    ("trouble", "raised", "cause", "words"),
    [
        (ValueError("no ice"), WorldloomError, "error", "failure_budget.*no ice"),
        (WorldloomError("the server is gone"), WorldloomError, "error", "the server is gone"),
        (KeyboardInterrupt(), KeyboardInterrupt, "interrupted", "interrupted"),
    ],
)
def test_status_says_why_a_run_stopped_until_it_goes_on(
    tmp_path, monkeypatch, shown, trouble, raised, cause, words
):
    monkeypatch.setattr(Scripted, "trouble", trouble)
    with pytest.raises(raised):
        make_run(tmp_path, agent=agent(), **SMALL)
    assert worldloom.open(tmp_path / "recipe").status()["stop"]["cause"] == cause
    assert re.search(f"The run stopped.*{words}", shown(tmp_path / "recipe"), re.DOTALL)

    monkeypatch.setattr(Scripted, "trouble", None)
    paused = make_run(tmp_path, agent=agent(), until="explore", **SMALL)
    assert paused.status()["stop"]["cause"] == "until"
    finished = make_run(tmp_path, agent=agent(), **SMALL)
    assert finished.status()["stop"] is None and "The run stopped" not in shown(finished)


def test_status_shows_a_trainers_failure(tmp_path, shown):
    train = {"kind": "command", "run": "echo out of memory; exit 3 # {output}", "retries": 0}
    with pytest.raises(WorldloomError) as failure:
        make_run(tmp_path, train=train, datasets=["transition_prediction"], **SMALL)
    assert "status 3" in str(failure.value) and "status 3" in shown(tmp_path / "recipe")


def test_a_users_file_with_the_records_name_is_left_alone(tmp_path):
    make_run(tmp_path, until="generate", **SMALL)
    (own := tmp_path / "recipe/stopped.json").write_text("mine")
    assert make_run(tmp_path, until="explore", **SMALL).status()["stop"] is None
    assert own.read_text() == "mine"


def test_the_stored_cause_holds_no_secret(tmp_path, monkeypatch):
    monkeypatch.setenv("LAKE_API_KEY", "sk-frozen-123456")
    monkeypatch.setattr(Scripted, "trouble", WorldloomError("sk-frozen-123456 was refused"))
    with pytest.raises(WorldloomError):
        make_run(tmp_path, agent=agent(), **SMALL)
    stored = (tmp_path / "recipe/stopped.json").read_text()
    assert "was refused" in stored and "sk-frozen" not in stored


def test_a_working_driver_has_not_stopped_and_a_killed_one_has(tmp_path):
    recipe = write_recipe(tmp_path, agent=agent(sleep=60), engine="tests.runs:InProcess", **SMALL)
    head = tmp_path / "recipe/run.json"
    with subprocess.Popen(command("run", recipe), env=environment()) as driver:
        try:
            while not (head.exists() and "explore" in head.read_text()):
                assert driver.poll() is None
                time.sleep(0.1)
            assert worldloom.open(head.parent).status()["stop"] is None
        finally:
            driver.send_signal(signal.SIGKILL)
    assert worldloom.open(head.parent).status()["stop"]["cause"] == "killed"


def test_a_curriculum_that_ends_early_gives_its_reason(tmp_path, shown):
    curriculum = {"rounds": 3, "episodes": 2, "stop": {"metric": "episodes", "above": 1}}
    status = make_run(tmp_path, **SMALL | {"curriculum": curriculum}).status()
    assert status["stop"]["cause"] == "curriculum" and "episodes" in status["stopped"]
    assert f"ended early: {status['stopped']}" in shown(status["url"])


def test_deadline_messages_name_their_keys(tmp_path, monkeypatch):
    with pytest.raises(WorldloomError, match=r"raise `deadlines\.episode`"):
        make_run(tmp_path, agent=agent(sleep=5), deadlines={"episode": 0.05}, **SMALL)
    make_run(tmp_path, "task", until="generate", **SMALL)
    with pytest.raises(WorldloomError, match=r"raise `deadlines\.task`"):
        make_run(
            tmp_path,
            "task",
            agent=agent(sleep=60),
            engine={"kind": "local", "workers": 1, "attempts": 1},
            deadlines={"task": 0.2},
            **SMALL,
        )


@pytest.mark.parametrize("replies", [["<action>Left"], ["<action>Left", "<action>Up</action>"]])
def test_malformed_turns_are_shown_with_an_example(tmp_path, shown, capsys, caplog, replies):
    keys = SMALL | {"agent": agent(replies=replies), "evaluate": {"horizon": 4}}
    run, is_all = make_run(tmp_path, **keys), len(replies) == 1
    train = {row["episode"] for row in rows(run, "episodes") if row["split"] == "train"}
    errors = [step["error"] for step in rows(run, "steps") if step["episode"] in train]
    bad = sum(map(bool, errors))
    explored, evaluated = run.status()["malformed"]
    assert (explored["malformed"], explored["turns"]) == (bad, len(errors))
    assert explored["example"]["error"] in errors and evaluated["stage"] == "evaluate"
    assert run.status()["rounds"][0]["malformed"] == bad / len(errors)
    text = shown(run)
    assert f"{bad} of {len(errors)} turns" in text and "'<action>Left'" in text
    assert ("WARNING" in text) == ("nearly all" in caplog.text) == is_all

    metrics = pipeline.evaluate(pipeline.load_recipe(tmp_path / "recipe.yaml"))
    errors = [step["error"] for step in rows(worldloom.open(run.url), "evaluation_steps")]
    [share] = (row["value"] for row in metrics if row["name"] == "malformed_turns")
    assert share == pytest.approx(sum(map(bool, errors)) / len(errors))
    show_evaluation(metrics, run.url)
    text = capsys.readouterr().out
    assert f"{share:.1%}" in text and "'<action>Left'" in text and ("WARNING" in text) == is_all


def test_a_sound_run_has_no_warning(tmp_path, shown):
    run = make_run(tmp_path, datasets=[{"kind": "transition_prediction", "samples": 2}], **SMALL)
    assert not re.search("warning|malformed|The run stopped", shown(run), re.IGNORECASE)


def test_each_empty_dataset_is_named_with_its_cause(tmp_path, shown):
    datasets = ["filtered_bc", "rl_groups", "hindsight", custom()]
    curriculum = {"episodes": 4, "group": 2, "horizon": 2, "filter": "top_p"}
    keys = SMALL | {"curriculum": curriculum, "datasets": datasets}
    run = make_run(tmp_path, agent=agent(replies=["?"]), **keys)
    causes = {
        "filtered_bc": "no train episode succeeded",
        "rl_groups": "no group passed curriculum.filter",
        "hindsight": "no train episode made a move",
        "mine": "gave no rows",
    }
    assert run.status()["empty_datasets"].keys() == causes.keys()
    text = shown(run)
    for name, cause in causes.items():
        assert re.search(f"'{name}' is empty.*{cause}", text)


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ({"anwser": "A"}, "'mine' writes the column 'anwser'.*did you mean 'answer'"),
        ({"answer": "A", "my_column": 3}, "'my_column'.*`details`"),
        ({"messages": [{"role": "user", "contents": "?"}]}, "'contents' in `messages`"),
    ],
)
def test_an_unknown_column_is_refused(tmp_path, row, words):
    with pytest.raises(InputError, match=re.compile(words, re.DOTALL)):
        make_run(tmp_path, datasets=[custom(**row)], **SMALL)


def test_only_a_finished_run_that_replays_is_called_verified(tmp_path, verify, capsys):
    findings = verify(make_run(tmp_path, until="generate", **SMALL))
    assert not findings.ok and not findings.verified
    with pytest.raises(WorldloomError, match=r"0 rows replayed.*unfinished"):
        show_verdict(findings, "run")

    findings = verify(make_run(tmp_path, until="explore", **SMALL))
    show_verdict(findings, "run")
    text = capsys.readouterr().out
    assert findings.ok and not findings.verified and "verified" not in text
    assert f"{findings.count('replayed')} rows replayed" in text and "unfinished" in text

    findings = verify(make_run(tmp_path, **SMALL))
    show_verdict(findings, "run")
    assert findings.verified and "run is verified" in capsys.readouterr().out


@pytest.mark.parametrize("damage", ["unlink", "rewrite"])
def test_a_missing_or_changed_input_fails_verification(tmp_path, verify, damage):
    floor = [(0, 0), (6, 0), (6, 5), (0, 5)]
    corners = [f"v {x} {y} {z} {x / 6} {y / 5} {z / 3}" for z in (0, 3) for x, y in floor]
    faces = ["1 2 3 4", "8 7 6 5", "1 5 6 2", "2 6 7 3", "3 7 8 4", "4 8 5 1"]
    mesh = tmp_path / "room.obj"
    mesh.write_text("\n".join([*corners, *(f"f {face}" for face in faces)]))
    scenes = {"path": str(mesh), "up": "z"}
    room = {"kind": "views", "scenes": scenes, "image": {"size": 32}, "instances_per_scene": 2}
    run = make_run(tmp_path, environments={"room": room}, curriculum={"episodes": 2})
    mesh.unlink() if damage == "unlink" else mesh.write_text("v 0 0 0")
    _loaded.clear()  # as in a new process
    findings = verify(run)
    assert findings.count("replayed") and not findings.ok
    with pytest.raises(WorldloomError, match=r"room\.obj (is gone|has changed)"):
        show_verdict(findings, "run")
