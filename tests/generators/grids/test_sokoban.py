import json
import random

import numpy as np
import pytest
from pydantic import ValidationError

from benchmarks import gym_sokoban
from tests.needs import tool
from worldloom.core.errors import InputError
from worldloom.core.seeds import seeded
from worldloom.generators import ENVIRONMENTS
from worldloom.generators.grids import up_to_symmetry
from worldloom.generators.sokoban.rules import moved
from worldloom.generators.sokoban.solver import solve


def levels(count, per_room=1, **keys):
    sokoban = ENVIRONMENTS.parse({"kind": "sokoban", **keys})
    for number in range(count):
        scene = sokoban.scene_class(sokoban, "room", sokoban.draw_scene(seeded(number)).spec)
        instances = scene.draw_instances(seeded(number, "starts"), per_room)
        assert instances
        yield from ((scene, instance) for instance in instances)


def succeeds(environment, actions):
    outcomes = [environment.step(action) for action in actions]
    return outcomes[-1].success and not any(outcome.ended for outcome in outcomes[:-1])


def fewest_moves(board):
    """By the plainest search, with none of the solver's code."""
    stride, rim, seen = board.index("\n") + 1, {board}, {board}
    depth = 0
    while rim and all("X" in found for found in rim):
        depth += 1
        rim = {moved(b, move, stride) for b in rim for move in ("Left", "Right", "Up", "Down")}
        rim -= seen
        seen |= rim
    return depth if rim else None


@pytest.mark.parametrize(
    ("count", "keys", "lengths"),
    [
        (200, {}, (3, 12)),
        (8, {"difficulty": "medium"}, (10, 30)),
        (8, {"size": 4, "width": 9, "walls": 0, "solution": {"min": 4, "max": 4}}, (4, 4)),
    ],
)
def test_stored_solutions_are_shortest_and_in_range(count, keys, lengths):
    for scene, instance in levels(count, **keys):
        assert succeeds(scene.start(instance, 0), instance["solution"])
        assert lengths[0] <= len(instance["solution"]) <= lengths[1]
        assert instance["shortest"]
        assert fewest_moves(scene.first_board(instance)) == len(instance["solution"])


def test_a_search_that_is_cut_short_still_keeps_to_the_range():
    keys = {"difficulty": "medium", "search": 300, "solution": {"min": 12, "max": 25}}
    drawn = list(levels(6, per_room=3, **keys))
    assert not all(instance["shortest"] for _, instance in drawn)
    for scene, instance in drawn:
        fewest, stored = fewest_moves(scene.first_board(instance)), len(instance["solution"])
        assert succeeds(scene.start(instance, 0), instance["solution"])
        assert 12 <= fewest <= stored <= 25
        assert fewest == stored or not instance["shortest"]


def test_the_expert_solves_large_levels_and_finds_its_way_back():
    keys = {"size": 16, "boxes": 7, "search": 40_000, "solution": {"min": 30, "max": 80}}
    for scene, instance in levels(2, **keys):
        assert len(instance["boxes"]) == 7 and len(scene.terrain) == 16
        environment = scene.start(instance, 0)
        assert environment.expert_actions() == instance["solution"]
        boxes = scene.cells_with("box", environment.board)
        for action in set(scene.actions) - {instance["solution"][0]}:
            environment = scene.start(instance, 0)
            environment.step(action)
            if scene.cells_with("box", environment.board) == boxes:
                assert succeeds(environment, environment.expert_actions())


def test_after_random_moves_the_expert_solves_just_what_can_be_solved():
    rng, stuck = random.Random(0), []
    for scene, instance in levels(60):
        environment = scene.start(instance, 0)
        if any(environment.step(action).ended for action in rng.choices(scene.actions, k=12)):
            continue
        plan = environment.expert_actions()
        assert (len(plan) or None) == fewest_moves(environment.board)
        assert not plan or succeeds(environment, plan)
        stuck.append(not plan)
    assert any(stuck) and not all(stuck)


def test_the_solver_tells_stuck_from_too_hard():
    assert solve("#####\n#XP_#\n#__O#\n#####", 1000) == (None, True)
    ((scene, instance),) = levels(1, difficulty="hard")
    assert solve(scene.first_board(instance), 100) == (None, False)


def test_starts_in_a_room_differ_and_repeat_with_the_seed():
    drawn = [json.dumps(instance) for _, instance in levels(1, 30, difficulty="medium")]
    assert len(set(drawn)) == len(drawn) > 5
    assert drawn == [json.dumps(instance) for _, instance in levels(1, 30, difficulty="medium")]


def test_impossible_requests_are_refused():
    with pytest.raises(ValidationError, match=r"5 boxes.*do not fit.*4×4"):
        ENVIRONMENTS.parse({"kind": "sokoban", "size": 4, "boxes": 5})
    with pytest.raises(ValidationError, match="no space for a push"):
        ENVIRONMENTS.parse({"kind": "sokoban", "size": 4})
    with pytest.raises(InputError, match="90 to 99 moves; widen `solution`"):
        next(levels(1, size=5, solution={"min": 90, "max": 99}))


def test_a_key_that_is_given_beats_the_difficulty():
    sokoban = ENVIRONMENTS.parse({"kind": "sokoban", "difficulty": "HARD", "boxes": 3})
    assert (sokoban.size, sokoban.boxes) == (10, 3)


def test_a_split_key_ignores_rotation_and_reflection():
    grid = np.array([[*"#_O"], [*"__#"]])
    forms = [np.rot90(side, turns) for side in (grid, grid.T) for turns in range(4)]
    assert len({up_to_symmetry(["".join(row) for row in form]) for form in forms}) == 1
    assert up_to_symmetry(["#_O", "_#_"]) != up_to_symmetry(["#_O", "__#"])


def test_moves_and_rewards_agree_with_gym_sokoban():
    tool("gym-sokoban")
    peers, rng, rewards = gym_sokoban.load(), random.Random(0), set()
    numbers = {"Up": 1, "Down": 2, "Left": 3, "Right": 4}
    for scene, instance in levels(25, size=7, boxes=2):
        ours = scene.start(instance, 0)
        peer = peers.SokobanEnv((7, 7), max_steps=10**6, num_boxes=2, reset=False)
        rows = ours.board.replace("S", "P").split("\n")
        peer.room_fixed = np.array([["#_O".index(s) for s in row] for row in scene.terrain])
        peer.room_state = np.array([[gym_sokoban.SYMBOLS.index(s) for s in row] for row in rows])
        peer.player_position, peer.num_env_steps = np.array(instance["player"]), 0
        peer.boxes_on_target = ours.board.count("√")
        for _ in range(60):
            plan = ours.expert_actions() if rng.random() < 0.4 else []
            action, before = plan[0] if plan else rng.choice(scene.actions), ours.state()
            outcome = ours.step(action)
            _, reward, done, _ = peer.step(numbers[action], "tiny_rgb_array")
            board = gym_sokoban.board_of(peer.room_fixed, peer.room_state)
            assert json.loads(ours.state()) == {"board": board}
            assert list(scene.outcomes(before, action)) == [(ours.state(), 1.0)]
            assert (outcome.reward, outcome.ended) == (pytest.approx(reward), done)
            rewards.add(round(reward, 1))
            if done:
                assert not scene.outcomes(ours.state(), action)
                break
    assert rewards == {-0.1, 0.9, -1.1, 10.9}
