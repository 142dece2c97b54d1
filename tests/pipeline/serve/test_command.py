"""The command in a process of its own, with OpenEnv's real client."""

import json
import re
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import worldloom
from tests.docs.pages import examples
from tests.needs import tool
from tests.pipeline.serve.parts import IN_PROCESS, WALK, Address, ask, eventually, finish, serving
from tests.runs import ROOMS, command, environment, make_run, rows
from worldloom import pipeline

TOKEN = "a-token-for-the-tests"


@contextmanager
def started(*arguments, **variables):
    """The process, and its URL."""
    words = command("serve", *arguments, "--port", 0)
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(words, env=environment(**variables), **options) as process:
        try:
            line = process.stdout.readline()
            url = re.search(r"http://[\d.:]+", line)
            assert url, line + process.stdout.read()
            yield process, url[0]
        finally:
            process.kill()


def test_openenvs_client_rolls_out_views_and_sokoban_into_a_run(tmp_path):
    python = tool("openenv") / "bin/python"
    boxes = {"kind": "sokoban", "scenes": {"procedural": 1}}
    environments = {"rooms": ROOMS | {"scenes": {"procedural": 1}}, "boxes": boxes}
    run = make_run(tmp_path, until="generate", environments=environments)
    script, expected = [], []
    for name in environments:
        episode, replies = run.environment(run.instances(name)[1], 30, seed=5), []
        while not episode.stop_reason:
            moves = episode.environment.expert_actions()[:3] or [episode.environment.answer_here()]
            replies.append(episode.reply_for(moves))
            episode.respond(replies[-1])
        script.append([{"environment": name, "index": 1, "horizon": 30, "seed": 5}, replies])
        expected.append(episode)

    recording = ["--record", tmp_path / "recorded", "--set", IN_PROCESS, "--trust"]
    with started(run.url, *recording, WORLDLOOM_TOKEN=TOKEN) as (process, url):
        client = [python, Path(__file__).with_name("openenv_client.py"), url, TOKEN]
        done = subprocess.run(client, input=json.dumps(script), capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        process.send_signal(signal.SIGTERM)
        printed = process.stdout.read()
        assert process.wait() == 130, printed

    seen = json.loads(done.stdout)
    assert "--allow-test" in seen["refusal"] and seen["tools"]
    for steps, episode in zip(seen["episodes"], expected, strict=True):
        shown = [message for step in steps[:-1] for message in step["observation"]["messages"]]
        assert shown == [message for message in episode.chat() if message["role"] != "assistant"]
        assert [step["reward"] for step in steps[1:]] == [turn.reward for turn in episode.turns]
        assert steps[-1]["done"] and steps[-1]["metadata"]["success"]
    assert "data:image/jpeg;base64," in json.dumps(seen["episodes"][0][1])
    recorded = worldloom.open(tmp_path / "recorded")
    assert len(rows(recorded, "episodes")) == 2 and rows(recorded, "frames")
    assert pipeline.verify(recorded, engine="tests.runs:InProcess").verified
    files = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(TOKEN.encode() in data for data in [*files, printed.encode()])


def test_a_kill_loses_only_the_episodes_that_were_not_yet_stored(halls, tmp_path):
    output = tmp_path / "run"
    keys = [
        IN_PROCESS,
        "curriculum.turns_per_task=9",
        "curriculum.horizon={kind: list, turns: [3, 4]}",
    ]
    flags = ["--record", output, "--trust", *(word for key in keys for word in ("--set", key))]
    with (
        started(halls.url, *flags) as (_, url),
        Address(url.rpartition(":")[2]).connect() as client,
    ):
        ids = []
        for _ in range(12):  # a round, a batch of three, and one more
            ids.append(ask(client, "reset")["metadata"]["episode"])
            for _ in range(3):
                ask(client, "step", reply=WALK)
        eventually(lambda: list(output.glob("tasks/0002-explore-*/*.json")))
    with pipeline.Coordinator(halls, record=output, overrides=keys, trust=True) as coordinator:
        assert coordinator.status().items() >= {"round": 2, "spent": 3}.items()
        last = finish(coordinator.start()).labels
    assert last["horizon"] == 4
    run = worldloom.open(output)
    assert sorted(row["episode"] for row in rows(run, "episodes")) == sorted(
        [*ids[:11], last["episode"]]
    )
    assert pipeline.verify(run, trust=True, engine="tests.runs:InProcess").verified


def test_the_examples_of_the_manual_run(boxes, tmp_path):
    over_the_socket, in_process = (
        example.text for example in examples("python", "docs/guides/serve.md")
    )
    policy = "def policy(messages): return '<action>up</action>'\n"
    with serving(boxes) as server:
        code = policy + over_the_socket.replace("8000", str(server.port))
        subprocess.run([tool("openenv") / "bin/python", "-c", code], check=True)
        assert server.status["spent"] == 0 and server.status["round"] == 2
    output = tmp_path / "run"
    exec(policy + in_process.replace("runs/boxes", boxes.url).replace("runs/grpo", str(output)), {})
    assert len(rows(worldloom.open(output), "episodes")) == 8
