"""Steps for each CPU second of a server, with 256 sessions of text Sokoban.

    python -m benchmarks.serve

The peer is OpenEnv's own server around the same episodes. One client gives all servers the same
random moves, uncompressed. A server's time includes its resets, and that of any worker process.
"""

import asyncio
import json
import random
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import aiohttp
import psutil

from benchmarks.runs import recipe_in
from tests.needs import ROOT
from tests.servers import free_port
from worldloom import pipeline

SESSIONS, WARM_UP, STEPS = 256, 12, 100  # steps in each session
LEAST_RATE, LEAST_RATIO = 2000, 2
RECIPE = {
    "environments": {"boxes": {"kind": "sokoban", "scenes": {"procedural": 100}}},
    "curriculum": {"episodes": 1024, "horizon": 10},
    "engine": {"kind": "local", "workers": 1},
}
_RESET = json.dumps({"type": "reset", "data": {}})
_MOVES = [
    json.dumps({"type": "step", "data": {"reply": f"<action>{move}</action>"}})
    for move in ("up", "down", "left", "right")
]


class Client:
    def __init__(self, socket: aiohttp.ClientWebSocketResponse, seed: int) -> None:
        self._socket, self._rng, self._is_done = socket, random.Random(seed), True

    async def take_steps(self, count: int) -> None:
        for _ in range(count):
            if self._is_done:
                await self._ask(_RESET)
            self._is_done = (await self._ask(self._rng.choice(_MOVES)))["done"]

    async def _ask(self, message: str) -> dict:
        await self._socket.send_str(message)
        answer = await self._socket.receive_json()
        assert answer["data"]["observation"]["messages"], answer
        return answer["data"]


async def load(server: psutil.Popen, port: int) -> float:
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:
        while not await _is_up(http, port):
            assert server.poll() is None, "the server did not start"
            await asyncio.sleep(0.5)
        url = f"ws://127.0.0.1:{port}/ws"
        clients = [Client(await http.ws_connect(url), seed) for seed in range(SESSIONS)]
        await asyncio.gather(*(client.take_steps(WARM_UP) for client in clients))
        before = _cpu_seconds(server)
        await asyncio.gather(*(client.take_steps(STEPS) for client in clients))
        return SESSIONS * STEPS / (_cpu_seconds(server) - before)


async def _is_up(http: aiohttp.ClientSession, port: int) -> bool:
    try:
        async with http.get(f"http://127.0.0.1:{port}/health") as response:
            return response.ok
    except aiohttp.ClientConnectionError:
        return False


def _cpu_seconds(server: psutil.Process) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in (server, *server.children()))


def measure(*command: object) -> float:
    """`PORT` in the command stands for a free one."""
    port = free_port()
    words = [str(port if word == "PORT" else word) for word in command]
    with psutil.Popen(words, stdout=subprocess.DEVNULL) as server:
        try:
            return asyncio.run(load(server, port))
        finally:
            server.kill()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        run = pipeline.run(
            pipeline.load_recipe(recipe_in(Path(folder), **RECIPE)), until="generate"
        )
        ours = [sys.executable, "-m", "worldloom", "serve", run.url, "--port", "PORT"]
        peer = [ROOT / ".tools/openenv/bin/python", "-P", ROOT / "benchmarks/openenv_peer.py"]
        peer += [run.url, "PORT", SESSIONS]
        packages = sysconfig.get_path("purelib")
        rate, peer_rate = measure(*ours), measure(*peer, "threads", packages)
        rates = {
            "serve": rate,
            "serve --record": measure(*ours, "--record", Path(folder, "recorded")),
            "OpenEnv": peer_rate,
            "OpenEnv, stepping on its event loop": measure(*peer, "loop", packages),
        }
    for name, steps in rates.items():
        print(f"{name}: {steps:,.0f} steps a CPU second, {steps / peer_rate:.2f}× OpenEnv")
    if rate < LEAST_RATE or rate < LEAST_RATIO * peer_rate:
        sys.exit(f"MISSED: the targets are {LEAST_RATE:,} steps and {LEAST_RATIO}× OpenEnv")


if __name__ == "__main__":
    main()
