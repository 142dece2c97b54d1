"""Sokoban levels against gym-sokoban's generator, and stored transitions, for each CPU second.

    python -m benchmarks.grids

A level is a fresh room with one start, for us and for the peer. Both sides' solutions are the
shortest that our solver finds. Transitions are timed through whole runs, from recipe to graph.
"""

import contextlib
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from benchmarks import gym_sokoban
from benchmarks.runs import recipe_in
from worldloom import pipeline
from worldloom.core.seeds import seeded
from worldloom.generators import ENVIRONMENTS
from worldloom.generators.sokoban.solver import solve

LEAST_RATIO, LEAST_TRANSITIONS = 20, 30_000
# By difficulty: the size, the boxes, and how many levels we and the peer make.
ROOMS = {"easy": (6, 1, 5000, 500), "hard": (10, 4, 40, 6)}
TURNS = 200_000
SOLVER_BUDGET = 5_000_000


def our_level(difficulty: str) -> Callable[[int], str]:
    sokoban = ENVIRONMENTS.parse({"kind": "sokoban", "difficulty": difficulty})

    def level(number: int) -> str:
        draft = sokoban.draw_scene(seeded("scene", number))
        scene = sokoban.scene_class(sokoban, "", draft.spec)
        (instance,) = scene.draw_instances(seeded("instances", number), 1)
        return scene.first_board(instance)

    return level


def peers_level(size: int, boxes: int) -> Callable[[int], str]:
    generate_room = gym_sokoban.load().generate_room
    random.seed(0)  # it draws from the global generators
    np.random.seed(0)

    def level(number: int) -> str:
        while True:  # with the steps and the retries of its own environment
            with contextlib.suppress(RuntimeError, RuntimeWarning):
                room = generate_room((size, size), num_steps=int(3.4 * size), num_boxes=boxes)
                return gym_sokoban.board_of(*room[:2])

    return level


def measure_levels(level: Callable[[int], str], count: int) -> tuple[float, float]:
    """Levels in a CPU second, and the mean moves of their solutions."""
    started = time.process_time()
    boards = [level(number) for number in range(count)]
    seconds = time.process_time() - started
    solutions = [solve(board, SOLVER_BUDGET) for board in boards]
    assert all(solution.moves and solution.is_certain for solution in solutions)
    return count / seconds, statistics.mean(len(solution.moves) for solution in solutions)


def measure_transitions(kind: str, turns: int) -> tuple[float, float]:
    """Stored transitions and stored turns in a CPU second."""
    with tempfile.TemporaryDirectory() as folder:
        recipe = {
            "environments": {"grid": {"kind": kind, "scenes": {"procedural": 200}}},
            "splits": {"train": 1},
            "agent": "random",
            "curriculum": {"steps": turns, "horizon": 20},
            "engine": "tests.runs:InProcess",
        }
        started = time.process_time()
        run = pipeline.run(pipeline.load_recipe(recipe_in(Path(folder), **recipe)))
        seconds = time.process_time() - started
        actions = run.table("steps").to_table(["actions"])["actions"]
        return pc.sum(pc.list_value_length(actions)).as_py() / seconds, len(actions) / seconds


def main() -> None:
    for difficulty, (size, boxes, ours, peers) in ROOMS.items():
        level = our_level(difficulty)
        level(-1)  # compiles
        rate, moves = measure_levels(level, ours)
        peer_rate, peer_moves = measure_levels(peers_level(size, boxes), peers)
        is_met = rate >= LEAST_RATIO * peer_rate and moves >= peer_moves
        print(
            f"{size}×{size}, boxes {boxes}: {rate:,.1f} levels/s of {moves:.1f} moves; gym-sokoban "
            f"{peer_rate:,.3g} of {peer_moves:.1f} moves; {rate / peer_rate:,.0f}× "
            f"(target {LEAST_RATIO}× and no shorter: {_verdict(is_met)})"
        )
    for kind in ("frozenlake", "sokoban"):
        measure_transitions(kind, 1000)  # imports and compiles
        transitions, turns = measure_transitions(kind, TURNS)
        is_met = transitions >= LEAST_TRANSITIONS
        print(
            f"{kind}, random play as text: {transitions:,.0f} transitions/s in {turns:,.0f} "
            f"turns/s (target {LEAST_TRANSITIONS:,}: {_verdict(is_met)})"
        )


def _verdict(is_met: bool) -> str:
    return "met" if is_met else "MISSED"


if __name__ == "__main__":
    main()
