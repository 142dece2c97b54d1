"""How often an adaptive horizon grows, rightly and wrongly, and what a round's decisions cost.

python -m benchmarks.curricula
"""

import random
import time

from worldloom import Curriculum

HORIZON = {"kind": "adaptive", "min": 8, "max": 30}


def needs(turns):
    def play(horizon, rng):
        needed = turns(rng)
        won = rng.random() < 0.6 and needed <= horizon
        return {"success": won, "turns": needed if won else horizon}

    return play


AGENTS = {
    "needs 6 to 12 turns": needs(lambda rng: rng.randint(6, 12)),
    "needs 20 turns": needs(lambda rng: 20),
    "needs 6 to 8 turns": needs(lambda rng: rng.randint(6, 8)),
    "needs 1 to 5 turns": needs(lambda rng: rng.randint(1, 5)),
    "answers last": lambda horizon, rng: {"success": rng.random() < 0.4, "turns": horizon},
}


def grows(play, seed, rounds=3, episodes=200):
    curriculum, rng = Curriculum({"horizon": HORIZON}, range(200), seed=seed), random.Random(seed)
    for _ in range(rounds):
        curriculum.update([t | play(t["horizon"], rng) for t in curriculum.draw(episodes)])
    return curriculum.horizon() > HORIZON["min"]


def round_times(kind, tasks=200_000, rounds=20, episodes=2000):
    curriculum, rng = Curriculum({"tasks": kind}, range(tasks)), random.Random(0)
    for _ in range(rounds):
        start = time.process_time()
        curriculum.update([t | {"success": rng.random() < 0.5} for t in curriculum.draw(episodes)])
        yield time.process_time() - start


if __name__ == "__main__":
    for name, play in AGENTS.items():
        print(f"{name}: grew in {sum(grows(play, seed) for seed in range(200))} of 200 runs")
    for kind in ("learnability", "progress", "prioritised"):
        times = list(round_times(kind))
        early, late = sum(times[1:6]) / 5, sum(times[-5:]) / 5
        print(f"{kind}: {late * 1000:.0f} ms a round, {late / early:.1f} times an early round's")
