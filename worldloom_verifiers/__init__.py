"""A verifiers taskset whose episodes come from `worldloom serve`.

verifiers finds a taskset by the name of a top-level package. This one needs only verifiers and
websockets, and imports nothing of Worldloom.
"""

import itertools
import json
import os
from collections.abc import Iterator
from typing import Any
from uuid import uuid4

import httpx
import openai
import verifiers.v1 as vf
from websockets.asyncio.client import ClientConnection, connect

__all__ = ["WorldloomEnv", "WorldloomHarness", "WorldloomTaskset"]

_LABEL = "An episode of Worldloom."  # verifiers needs a prompt, and the server gives the real one


class WorldloomConfig(vf.TasksetConfig):
    """Which server's tasks to take. Its token, if it has one, is read from WORLDLOOM_TOKEN."""

    url: str = "http://127.0.0.1:8000"
    split: str = "validation"
    """`train` gives tasks without end, which the server's curriculum chooses."""
    reset: dict[str, Any] = {}
    """Further keys for each `reset`, such as `environment`, `horizon` or `group_size`."""


class WorldloomData(vf.TaskData):
    """Where a task is served, and the `reset` that starts it."""

    url: str
    reset: dict[str, Any]


class WorldloomTask(vf.Task[WorldloomData]):
    """A task of the server's."""


class WorldloomTaskset(vf.Taskset[WorldloomTask, WorldloomConfig]):
    """A held-out split's tasks, or the curriculum's. All rollouts of one task are a group."""

    def __init__(self, config: WorldloomConfig) -> None:
        super().__init__(config)
        self.INFINITE = config.split == "train"

    def load(self) -> Iterator[WorldloomTask]:
        url = self.config.url.rstrip("/")
        for task in itertools.repeat({}) if self.INFINITE else self._listed(url):
            reset = task | {"group": uuid4().hex} | self.config.reset
            data = WorldloomData(id=task.get("instance"), prompt=_LABEL, url=url, reset=reset)
            yield WorldloomTask(data, self.config.task)

    def _listed(self, url: str) -> list[dict[str, Any]]:
        name, body = self.config.reset.get("environment", "worldloom"), {"split": self.config.split}
        response = httpx.post(f"{url}/{name}/tasks", json=body, headers=_headers(), timeout=60)
        if response.is_error:
            raise ValueError(f"{url} lists no tasks: {response.text}")
        return response.json()["tasks"]


class WorldloomHarness(vf.Harness[vf.HarnessConfig]):
    """Passes messages between the model and the server, with their images and tool calls."""

    APPENDS_SYSTEM_PROMPT = True
    EXECUTES_CODE = NEEDS_CONTAINER = False

    async def launch(
        self,
        ctx: vf.ModelContext,
        trace: vf.Trace,
        runtime: vf.Runtime,
        endpoint: str,
        secret: str,
        mcp_urls: dict[str, str],
        data: WorldloomData,
    ) -> vf.ProgramResult:
        address = f"{data.url.replace('http', 'ws', 1)}/ws"
        async with (
            connect(address, additional_headers=_headers(), max_size=None) as socket,
            openai.AsyncOpenAI(base_url=endpoint, api_key=secret, timeout=None) as client,
        ):
            result = await _ask(socket, "reset", data.reset)
            trace.info["worldloom"] = result["metadata"]
            chat, tools, total = [], result["observation"].get("tools", openai.omit), 0.0
            while not result["done"]:
                chat += result["observation"]["messages"]
                try:
                    response = await client.chat.completions.create(
                        model=ctx.model, messages=chat, tools=tools
                    )
                except openai.BadRequestError as error:
                    if not (trace.stop_condition or "context" in str(error).lower()):
                        raise
                    step = {"type": "stop", "reason": trace.stop_condition or "context"}
                else:
                    choice = response.choices[0]
                    chat.append(message := choice.message.model_dump(exclude_none=True))
                    step = {
                        "reply": message.get("content"),
                        "tool_calls": message.get("tool_calls"),
                        "finish_reason": choice.finish_reason,
                    }
                result = await _ask(socket, "step", step)
                total += result["reward"]
        trace.record_reward("reward", total)
        trace.record_metric("success", result["metadata"]["success"])
        return vf.ProgramResult(0, "", "")


class WorldloomEnvConfig(vf.EnvConfig):
    """The model runs no code here, so it needs no sandbox."""

    agent: vf.AgentConfig = vf.AgentConfig(runtime=vf.SubprocessConfig())


class WorldloomEnv(vf.Env[WorldloomEnvConfig]):
    """One agent, and one episode for each rollout."""

    async def run(self, task: WorldloomTask, agents: vf.Agents) -> None:
        await agents.agent.run(task)


async def _ask(socket: ClientConnection, type: str, data: dict[str, Any]) -> dict[str, Any]:
    await socket.send(json.dumps({"type": type, "data": data}))
    answer = json.loads(await socket.recv())
    if answer["type"] == "error":
        raise RuntimeError(f"{answer['data']['code']}: {answer['data']['message']}")
    return answer["data"]


def _headers() -> dict[str, str]:
    token = os.environ.get("WORLDLOOM_TOKEN")
    return {"Authorization": f"Bearer {token}"} if token else {}
