"""`kind: openenv`, against OpenEnv's own server and against ours."""

import re
import socket
import subprocess
from pathlib import Path

import pytest

from tests.models.simulated import Simulated
from tests.needs import tool
from tests.pipeline.serve.parts import eventually, serving
from tests.runs import LAKES, make_run, rows
from tests.servers import free_port
from worldloom import InputError, pipeline

ENGINE = "tests.runs:InProcess"


@pytest.fixture(scope="module")
def url():
    port = free_port()

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    command = [tool("openenv") / "bin/python", Path(__file__).with_name("servers.py"), str(port)]
    with subprocess.Popen(command) as process:
        try:
            eventually(is_listening)
            yield f"ws://127.0.0.1:{port}"
        finally:
            process.kill()


def episode_of(folder, url, rules=None, **keys):
    environments = {"theirs": {"kind": "openenv", "url": url, "scenes": {"procedural": 5}, **keys}}
    run = make_run(folder, until="generate", environments=environments, agent={"kind": "client"})
    return run.environment(run.instances()[0], 4, rules=rules, trust=True)


def test_a_server_with_one_session_is_played_cloned_evaluated_and_verified(url, tmp_path):
    def repeat_small_numbers(body):
        assert "classified" not in str(body)
        return min(re.search(r"Say (\d)", str(body["messages"]))[1], "4")

    echo = {"kind": "openenv", "url": f"{url}/echo", "deterministic": True}
    with Simulated(repeat_small_numbers) as server:
        run = make_run(
            tmp_path,
            environments={"echo": echo | {"scenes": {"procedural": 20}}},
            agent={"kind": "openai", "model": "m", "endpoints": [server.url], "concurrency": 3},
            curriculum={"episodes": 12, "horizon": 2},
            datasets=["filtered_bc"],
            failure_budget=0,
        )
        assert pipeline.evaluate(pipeline.load_recipe(tmp_path / "recipe.yaml"))
    episodes = rows(run, "episodes")
    assert {e["success"] for e in episodes} == {True, False} and rows(run, "samples")
    assert all(e["success"] == bool(re.search("Say [0-4]", e["observation"])) for e in episodes)
    assert pipeline.verify(run, engine=ENGINE).needs_trust
    assert pipeline.verify(run, trust=True, engine=ENGINE).verified


def test_the_servers_error_is_no_failure_of_the_agent(url, tmp_path):
    with episode_of(tmp_path, f"{url}/echo") as episode, pytest.raises(Exception, match="died"):
        episode.respond("crash")


def test_a_structured_action_is_a_tool_with_its_schema(url, tmp_path):
    with episode_of(tmp_path, f"{url}/line") as episode:
        assert "Moves along a line." in episode.system
        assert "integer" in episode.respond('<action>step("far")</action>').error
        assert '"position": 3' in episode.respond("<action>step(3)</action>").observation.text
        episode.respond("<action>step(by=1, hop=true)</action>")
        assert episode.success


def test_the_tools_of_an_mcp_environment_are_called(url, tmp_path):
    with episode_of(tmp_path, f"{url}/adder", {"replies": "tool_calls"}) as episode:
        assert [t["function"]["description"] for t in episode.tools] == ["Adds two numbers."]
        turn = episode.respond(episode.reply_for(["add(1200, 34)"]))
    assert not turn.error and "1234" in turn.observation.text


def test_our_own_server_is_played_with_its_token_task_list_and_images(tmp_path, monkeypatch):
    lakes = {"lakes": LAKES | {"observation": "image"}}
    served, token = make_run(tmp_path, "lakes", "generate", environments=lakes), "t" * 16
    monkeypatch.setenv("OUR_TOKEN", token)
    with serving(served, token=token) as server:
        url = f"http://127.0.0.1:{server.port}"
        with pytest.raises(InputError, match="check `token`"):
            episode_of(tmp_path, url)
        with episode_of(tmp_path, url, token="${env:OUR_TOKEN}", split="validation") as episode:
            index = episode.scene.spec["reset"]["index"]
            with served.environment(served.instances(split="validation")[index], 4) as own:
                shown, expected = (e.chat("transformers")[-1]["content"] for e in (episode, own))
    assert (
        [p["image"].tobytes() for p in shown if "image" in p]
        == [p["image"].convert("RGB").tobytes() for p in expected if "image" in p]
        != []
    )
    assert not any(token.encode() in path.read_bytes() for path in tmp_path.glob("recipe/**/*.*"))


def test_a_missing_server_is_named_before_any_work(tmp_path):
    with pytest.raises(InputError, match="no OpenEnv server answers"):
        episode_of(tmp_path, f"ws://127.0.0.1:{free_port()}")
