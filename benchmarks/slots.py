"""How busy a model's 256 slots stay, and how that compares with playing in lock-step batches.

    python -m benchmarks.slots [EPISODES [SCENES]]

A simulated server answers after a log-normal time. Slots are counted as busy while the server
holds a request, from the round's first request to its last answer. One scene makes one task. More
scenes make several, one after another, and slots idle at the end of each.
"""

import math
import random
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.runs import recipe_in
from tests.models.simulated import Simulated
from worldloom import pipeline
from worldloom.models import MODELS

SLOTS, HORIZON = 256, 5
MEDIAN, SIGMA = 0.7, 0.8  # seconds; one answer in a hundred takes over six times the median
LOCK_STEP_BATCHES = 2
LEAST_BUSY, LEAST_RATIO = 0.9, 2.0


def slow_reply(body: dict) -> str:
    rng = random.Random(body["seed"])
    time.sleep(rng.lognormvariate(math.log(MEDIAN), SIGMA))
    return f"<action>{rng.choice(['Left', 'Down', 'Right', 'Up'])}</action>"


def usage(server: Simulated) -> tuple[float, float]:
    """The share of the slots that was busy, and the answers a second, since the last call."""
    spans, server.spans, server.chats = server.spans, [], []
    seconds = max(end for _, end in spans) - min(start for start, _ in spans)
    return sum(end - start for start, end in spans) / seconds / SLOTS, len(spans) / seconds


def lock_step(run, settings: dict) -> None:
    """Each batch of episodes takes a turn together, as one call to `generate` would have it."""
    client, rng = MODELS.parse(settings).client(), random.Random(0)
    instances = run.table("instances").to_table()["instance"].to_pylist()

    def answer(episode, seed: int) -> str:
        return client.complete(episode.messages(), seed=seed).text

    with ThreadPoolExecutor(SLOTS) as pool:
        for _ in range(LOCK_STEP_BATCHES):
            batch = [run.environment(rng.choice(instances), horizon=HORIZON) for _ in range(SLOTS)]
            while batch := [episode for episode in batch if not episode.stop_reason]:
                replies = list(pool.map(answer, batch, [rng.getrandbits(31) for _ in batch]))
                for episode, reply in zip(batch, replies, strict=True):
                    episode.respond(reply)


def main(episodes: int = 6144, scenes: int = 1) -> None:
    with tempfile.TemporaryDirectory() as folder, Simulated(slow_reply) as server:
        agent = {"kind": "openai", "model": "m", "endpoints": [server.url], "concurrency": SLOTS}
        budget = {"episodes": episodes, "turns_per_task": episodes * HORIZON}
        recipe = recipe_in(
            Path(folder),
            environments={"sokoban": {"kind": "sokoban", "scenes": {"procedural": scenes}}},
            agent=agent,
            curriculum={"rounds": 1, "group": 4, "horizon": HORIZON, **budget},
            held_out={"share": 0},
            engine={"kind": "local", "workers": 1},
        )
        run = pipeline.run(pipeline.load_recipe(recipe), until="explore")
        (busy, rate), peak = usage(server), server.peak
        lock_step(run, agent)
        their_busy, their_rate = usage(server)
    print(f"{episodes:,} episodes of up to {HORIZON} turns; at most {peak} requests at once")
    print(f"independent: {busy:.1%} of slots busy, {rate:.0f} turns/s (target {LEAST_BUSY:.0%})")
    print(f"lock-step:   {their_busy:.1%} of slots busy, {their_rate:.0f} turns/s")
    print(f"ratio: {rate / their_rate:.1f}× (target {LEAST_RATIO:g}×)")
    if busy < LEAST_BUSY or rate < LEAST_RATIO * their_rate or peak > SLOTS:
        sys.exit("missed a target")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
