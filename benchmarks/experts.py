"""How often the experts of `manipulation` and `navigation` succeed, and what an action costs.

    python -m benchmarks.experts [SEEDS]

Each seed draws a scene and one instance in it, which is played at the published horizon.
"""

import sys
import time
from collections.abc import Iterator
from typing import get_args

from worldloom.agents import Episode
from worldloom.agents.replies import format_reply
from worldloom.core.abilities import HasExpert
from worldloom.core.environment import Generator
from worldloom.core.seeds import seeded
from worldloom.generators import ENVIRONMENTS
from worldloom.generators.manipulation.spec import TaskName

HORIZONS = {"manipulation": 3, "navigation": 10}


def environments() -> Iterator[tuple[str, Generator]]:
    for difficulty in ("easy", "medium", "hard"):
        common = {"difficulty": difficulty}
        for task in get_args(TaskName):
            keys = {"kind": "manipulation", "task": task, **common}
            yield f"manipulation {task} {difficulty}", ENVIRONMENTS.parse(keys)
        keys = {"kind": "navigation", "instructions": "mixed", **common}
        yield f"navigation {difficulty}", ENVIRONMENTS.parse(keys)


def episodes(environment: Generator, seeds: int) -> Iterator[Episode]:
    for seed in range(seeds):
        rng = seeded("experts", seed)
        scene = environment.scene_class(environment, str(seed), environment.draw_scene(rng).spec)
        for instance in scene.draw_instances(rng, 1):
            yield Episode(scene, instance, HORIZONS[environment.kind], seed)


def play(episode: Episode) -> None:
    assert isinstance(episode.environment, HasExpert)
    while not episode.stop_reason:
        plan = episode.environment.expert_actions()
        episode.respond(format_reply(plan[: episode.scene.settings.actions_per_turn]))


def main() -> None:
    seeds = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    print(f"{'environment':<28}{'solved':>10}{'actions':>9}{'CPU ms an action':>18}")
    for name, environment in environments():
        played = solved = actions = 0
        seconds = 0.0
        for episode in episodes(environment, seeds):
            start = time.process_time()
            play(episode)
            seconds += time.process_time() - start
            played, solved = played + 1, solved + episode.success
            actions += sum(len(turn.actions) for turn in episode.turns)
        rate = f"{solved}/{played}"
        print(f"{name:<28}{rate:>10}{actions / played:>9.1f}{1000 * seconds / actions:>18.2f}")


if __name__ == "__main__":
    main()
