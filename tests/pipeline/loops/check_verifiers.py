"""verifiers' own evaluation runs our taskset. `make test-exports` runs this."""

import json
import subprocess

import pytest

import worldloom
from tests.models.simulated import Simulated
from tests.needs import tool
from tests.pipeline.serve.parts import IN_PROCESS, serving
from tests.runs import LAKES, environment, make_run, rows
from worldloom import pipeline

TOKEN = "a-token-for-the-tests"


class Walking(Simulated):
    """Always goes right, with a tool call if it has tools."""

    def _chat(self, body, text):
        response = super()._chat(body, text) | {
            "id": "a",
            "object": "chat.completion",
            "created": 0,
        }
        response["usage"]["total_tokens"] = sum(response["usage"].values())
        message = {"role": "assistant", "content": "<answer>Right</answer>"}
        if body.get("tools"):
            function = {"name": "Right", "arguments": "{}"}
            call = {"id": f"c{len(body['messages'])}", "type": "function", "function": function}
            message |= {"content": None, "tool_calls": [call]}
        response["choices"] = [{"index": 0, "message": message, "finish_reason": "stop"}]
        return response


@pytest.mark.parametrize(
    ("replies", "flags"),
    [
        ("no_think", []),
        ("tool_calls", ["--env.taskset.split", "train", "--env.agent.max-turns", "2"]),
    ],
)
def test_its_traces_hold_the_recorded_episodes_rewards_and_images(tmp_path, replies, flags):
    lakes = {"lakes": LAKES | {"observation": "image"}}
    run = make_run(tmp_path, until="generate", environments=lakes, curriculum={"horizon": 3})
    overrides = [IN_PROCESS, f"agent.rules={{replies: {replies}, format_reward: 0.25}}"]
    with (
        Walking() as model,
        serving(run, *overrides, token=TOKEN, record=tmp_path / "recorded") as server,
    ):
        command = [tool("verifiers") / "bin/vf-eval", "worldloom-verifiers", "--no-push", "-m", "m"]
        command += ["--env.taskset.url", f"http://127.0.0.1:{server.port}", "-n", "3", "-r", "2"]
        command += ["--client.base-url", model.url, "--client.api-key-var", "KEY", *flags]
        variables = environment(WORLDLOOM_TOKEN=TOKEN, KEY="none", HOME=str(tmp_path))
        done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
    [saved] = tmp_path.glob("outputs/**/traces.jsonl")
    traces = [t for line in saved.read_text().splitlines() for t in json.loads(line)["traces"]]
    recorded = worldloom.open(tmp_path / "recorded")
    episodes = {row["episode"]: row for row in rows(recorded, "episodes")}
    assert len(traces) == len(episodes) == 6, done.stdout + done.stderr
    assert len({row["group"] for row in episodes.values()}) == 3
    for trace in traces:
        row = episodes[trace["info"]["worldloom"]["episode"]]
        assert not trace["errors"]
        assert trace["rewards"]["reward"]["score"] == pytest.approx(row["reward"])
        assert row["split"] == ("train" if flags else "validation") and row["turns"] <= 3 - bool(
            flags
        )
    assert not any(step["error"] for step in rows(recorded, "steps"))
    assert max(json.dumps(body).count("data:image/") for body, _ in model.chats) == 3 - bool(flags)
    assert pipeline.verify(recorded, engine="tests.runs:InProcess").verified
